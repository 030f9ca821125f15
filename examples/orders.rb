# frozen_string_literal: true

# Four workers turn orders into receipts. The hottest line is not the one to fix.
#
#   corkscrews run -- ruby examples/orders.rb
#   corkscrews compare 'ruby examples/orders.rb 3' 'FASTER=1 ruby examples/orders.rb 3'

require "corkscrews"
require "erb"
require "json"
require "tmpdir"

# Another process books each payment, and answers one request at a time.
class Ledger
  SERVICE = "$stdout.sync = true; (sleep 0.003 * $_.count(';'); puts $.) while gets"
  # Each step takes it 3 ms. FASTER=1 books a payment in one step instead of two.
  STEPS = ENV["FASTER"] ? "charge;" : "reserve; capture;"

  def initialize
    @pipe = IO.popen([{ "RUBYOPT" => nil }, RbConfig.ruby, "--disable-gems", "-e", SERVICE], "r+")
    @lock = Mutex.new
  end

  def book(order)
    @lock.synchronize do
      @pipe.puts("#{order["id"]} #{STEPS}")
      @pipe.gets(chomp: true)
    end
  end

  def close = @pipe.close
end

RECEIPT = ERB.new(<<~HTML)
  <h1>Receipt <%= entry %></h1>
  <% order["items"].each do |item| %>
    <p><%= ERB::Util.h(item["name"]) %>: <%= format("%.2f", item["cents"] / 100.0) %></p>
  <% end %>
HTML
ITEMS = Array.new(500) { |index| { name: "Bottle <#{index}>", cents: 995 + index } }.freeze
ORDER = JSON.generate(id: 1, items: ITEMS)

def process(message, ledger, file)
  order = JSON.parse(message)
  entry = ledger.book(order)
  receipt = RECEIPT.result_with_hash(order: order, entry: entry)
  File.write(file, receipt, 0)
  Corkscrews.progress(:orders)
end

deadline = Time.now + Float(ARGV.fetch(0, 20))
ledger = Ledger.new
inbox = SizedQueue.new(8)
Dir.mktmpdir do |folder|
  workers = Array.new(4) do |index|
    Thread.new do
      while (message = inbox.pop)
        process(message, ledger, File.join(folder, "receipt-#{index}.html"))
      end
    end
  end
  inbox << ORDER while Time.now < deadline
  inbox.close
  workers.each(&:join)
end
ledger.close
