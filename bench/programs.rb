# frozen_string_literal: true

# Check whole-run answers against real changes (ONLY=phases; PARTS=shapes,cost,large)
require_relative "support/programs"

ROUNDS = Integer(ENV.fetch("ROUNDS", "5"))

def shapes
  files = Dir.glob("#{__dir__}/truth/whole/*.rb").grep_v(/support/).select { Harness.chosen?(File.basename(_1, ".rb")) }
  results = files.flat_map { |file| errors_in(file) }
  Harness.target("mean error of #{results.size}", Harness.mean(results.map(&:first)), ..2)
  Harness.target("worst error", results.map(&:first).max, ..5)
  puts "intervals that hold the real gain: #{results.count(&:last)}"
end

def errors_in(file)
  names = File.read(file).scan(/# method: (\w+)$/).flatten
  command = [RbConfig.ruby, file]
  Programs.recording(command) do |recording|
    names.map do |name|
      at = Programs.gain(recording, "--method", "Object##{name}", "--speedup", "50")
      real, = Programs.real_gain(ROUNDS, [{}, *command], [{ "FASTER" => "#{name}:50" }, *command])
      puts format("%-22s real %5.1f  replayed %5.1f (%.1f to %.1f)", "#{File.basename(file, ".rb")} #{name}", real,
                  *at.values_at(:gain, :low, :high))
      [(at[:gain] - real).abs, (at[:low]..at[:high]).cover?(real)]
    end
  end
end

def rdoc(folder)
  library = RbConfig::CONFIG["rubylibdir"]
  [RbConfig.ruby, File.join(RbConfig::CONFIG["bindir"], "rdoc"), "-q", "--force-update", "-O", "-o", folder,
   *%w[net optparse.rb fileutils.rb].map { File.join(library, _1) }]
end

# What recording adds to a program that does nothing is its own time. The rest is the slowdown.
def cost
  Dir.mktmpdir do |folder|
    recorded = ->(command) { [*Harness::CORKSCREWS, "run", "-q", "-o", "#{folder}/a.cork", "--", *command] }
    empty = [RbConfig.ruby, "-e", ""]
    own = Harness.median(Programs.pairs(4 * ROUNDS, empty, recorded[empty]).map { |plain, with| with - plain })
    Harness.target("seconds of its own", own, ..0.3)
    pairs = Programs.pairs(3 * ROUNDS, rdoc("#{folder}/doc"), recorded[rdoc("#{folder}/doc")])
    percents = pairs.map { |plain, with| 100 * (((with - own) / plain) - 1) }
    Harness.target("RDoc, percent slower: #{Harness.median_with_range(percents)}", Harness.median(percents), ..3)
  end
end

def large
  Programs.recording([RbConfig.ruby, "#{__dir__}/programs/large_suite.rb"]) do |recording|
    seconds, megabytes = Harness.report_cost([recording], "text")
    Harness.target("seconds for the report of 20,000 tests", seconds, ..10)
    Harness.target("megabytes for it", megabytes, ..500)
  end
end

Harness.run_parts(%w[shapes cost large]) { |part| send(part) }
