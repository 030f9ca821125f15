# frozen_string_literal: true

# Check the top suggestion for examples/shop by making that change for real

require_relative "support/harness"

$stdout.sync = true
SERVERS = File.join(Harness::ROOT, "bin/with-servers")
SERVE = File.join(Harness::ROOT, "examples/shop/serve.rb")

def profile(workers)
  Dir.mktmpdir do |folder|
    Harness.output(SERVERS, "corkscrews", "run", "-q", "-o", "#{folder}/shop.cork", "--", "ruby", SERVE, "60", workers)
    JSON.parse(Harness.output(*Harness::CORKSCREWS, "report", "-f", "json", "#{folder}/shop.cork"),
               symbolize_names: true)
  end
end

def real_gain(fault, workers)
  command = ["ruby", SERVE, "5", workers]
  Dir.mktmpdir do |folder|
    Harness.output(SERVERS, "corkscrews", "compare", "-q", "--pairs", "4", "-o", "#{folder}/real.json", "--", *command,
                   "--", "env", "HALVE=#{fault}", *command)
    JSON.parse(File.read("#{folder}/real.json"), symbolize_names: true)[:points].first
  end
end

def interval(result) = format("%.1f (%.1f to %.1f)", *result.values_at(:gain, :low, :high))

{ "threads" => "0", "workers" => "2" }.select { |name, _| Harness.chosen?(name) }.each do |name, workers|
  report = profile(workers)
  puts "#{name}:", report[:warnings]
  report[:points].first[:targets].each do |target|
    at_half = target[:curve].find { |point| point[:speedup] == 50 }
    puts format("  %-9s %-22s %-4s %s", target[:verdict], interval(at_half), target[:kind], target[:source])
  end
  puts "  really halving the queries for stock gains #{interval(real_gain("stock", workers))}"
end
