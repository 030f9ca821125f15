# frozen_string_literal: true

# Check the suggestions for examples/shop, by making the top one for real
require_relative "support/shop"

def profile(workers, file)
  Shop.corkscrews("run", "-q", "-o", file, "--", *Shop::SERVE, "60", workers)
  Harness.parse(Shop.corkscrews("report", "-f", "json", file))
end

def real_gain(fault, workers, file)
  command = [*Shop::SERVE, "5", workers]
  Shop.corkscrews("compare", "-q", "--pairs", "4", "-o", file, "--", *command, "--", "env", "HALVE=#{fault}", *command)
  Harness.parse(File.read(file))[:points].first
end

def interval(result) = format("%.1f (%.1f to %.1f)", *result.values_at(:gain, :low, :high))
def at_half(target) = target[:curve].find { |point| point[:speedup] == 50 } || target[:curve].first

{ "threads" => "0", "workers" => "2" }.select { |name, _| Harness.chosen?(name) }.each do |name, workers|
  Dir.mktmpdir do |folder|
    report = profile(workers, "#{folder}/shop.cork")
    puts "#{name}:", report[:warnings]
    targets = report[:points].first[:targets]
    targets.each do |it|
      puts format("  %-9s %-22s %-7s %s", it[:verdict], interval(at_half(it)), it[:kind], it[:source] || it[:name])
    end
    real = real_gain("stock", workers, "#{folder}/real.json")
    stock, decoy = %w[stock: audit].map { |word| targets.find { |target| target[:source]&.include?(word) } }
    off = (at_half(stock)[:gain] - real[:gain]).abs
    Harness.target("  halving the queries for stock really gains #{interval(real)}, points off", off, ..8)
    Harness.target("  the decoy's verdict", decoy[:verdict], "no_gain")
  end
end
