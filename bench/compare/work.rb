# frozen_string_literal: true

# A real library at work, for as many rounds as rounds.txt says. With nap.txt it also sleeps.
TEXT = File.read("input.md", encoding: "UTF-8")

def rdoc
  require "rdoc"
  -> { RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(TEXT) }
end

def erb
  require "erb"
  source = TEXT.lines.map { |line| "<% 3.times do %><p><%= ERB::Util.h(#{line.dump}) %></p><% end %>" }.join
  -> { ERB.new(source).result }
end

def yaml
  require "yaml"
  lines = TEXT.lines.first(20).each_with_index.to_h { |line, number| [number, line.split] }
  -> { YAML.safe_load(YAML.dump(lines)) }
end

round = send(ARGV.fetch(0))
Integer(File.read("rounds.txt")).times { round.call }
sleep Float(File.read("nap.txt")) if File.exist?("nap.txt")
