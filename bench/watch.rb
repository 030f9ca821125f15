# frozen_string_literal: true

# What `watch` costs a page in development mode (APP=folder SERVE='command with $PORT' PAGE=/path LOG=file; REQUESTS=60)

require "fileutils"
require "net/http"
require_relative "../test/support/development_app"
require_relative "support/harness"

PAGE = ENV.fetch("PAGE", "/books")
REQUESTS = Integer(ENV.fetch("REQUESTS", "60"))
WARM_UP = 5
PUMA = %(ruby -rpuma/cli -e 'Puma::CLI.new(%W[-q -b tcp://127.0.0.1:\#{ENV["PORT"]}]).run')
# The bundled application needs Rails on the load path.
LAUNCHER = ENV["APP"] ? [] : [File.join(Harness::ROOT, "bin/with-servers")]

Server = Struct.new(:port, :pid, :output) do
  def get(path = PAGE, port = self.port) = Net::HTTP.start("127.0.0.1", port, nil) { _1.get(path) }.tap(&:value).body

  def page(name)
    link = URI(File.read(output)[/listed at (\S+)/, 1])
    get("#{link.path}#{name}", link.port)
  end

  def listed_after(id) = JSON.parse(page("after-#{id}")).last

  def await
    get
  rescue Errno::ECONNREFUSED
    abort File.read(output) if Process.wait(pid, Process::WNOHANG)
    sleep 0.2
    retry
  end
end

def serving(app, output, *watch)
  port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }
  pid = spawn({ "PORT" => port.to_s, "RAILS_ENV" => "development" }, *LAUNCHER, *watch, "sh", "-c",
              "exec #{ENV.fetch("SERVE", PUMA)}", chdir: app, pgroup: true, %i[out err] => output)
  yield Server.new(port, pid, output).tap(&:await)
ensure
  Process.kill("INT", -pid) && Process.wait(pid) if pid && !Process.last_status&.pid.eql?(pid)
end

def bundled_app(folder)
  DevelopmentApp::FILES.each do |name, text|
    FileUtils.mkdir_p(File.dirname("#{folder}/#{name}"))
    File.write("#{folder}/#{name}", text)
  end
  folder
end

def logged_queries(app)
  File.binread(ENV.fetch("LOG", "#{app}/log/development.log")).scan(/\((\d+) quer/).last&.first.to_i
end

# The two servers take turns, so that a change in the machine's speed falls on both.
def measure(plain, watched, app)
  id = 1
  Array.new(WARM_UP + REQUESTS) do
    times = [plain, watched].map { |server| sleep(0.1) && Harness.seconds { server.get } }
    request = nil
    delay = Harness.seconds { sleep 0.01 until (request = watched.listed_after(id)) }
    id = request["id"]
    [*times, delay, request["queries"] == logged_queries(app)]
  end.drop(WARM_UP).transpose
end

Dir.mktmpdir do |folder|
  app = ENV.fetch("APP") { bundled_app(folder) }
  serving(app, "#{folder}/plain.log") do |plain|
    serving(app, "#{folder}/watch.log", "corkscrews", "watch", "-q", "-o", "#{folder}/watch.cork", "--") do |watched|
      before, after, delays, agreements = measure(plain, watched, app)
      slowdowns = before.zip(after).map { |one, other| 100 * ((other / one) - 1) }
      puts "#{(1000 * Harness.median(before)).round(1)} ms alone, slower by #{Harness.median_with_range(slowdowns)}%"
      Harness.target("percent slower", Harness.median(slowdowns), ..10)
      # The page asks four times a second.
      Harness.target("most seconds until a request is listed", delays.max + 0.25, ..1)
      Harness.target("requests whose queries differ from the log", agreements.count(false), 0)
      puts "seconds to open the last: #{Harness.seconds { watched.page(watched.listed_after(0)["id"]) }.round(2)}"
    end
  end
end
