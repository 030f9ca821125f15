# frozen_string_literal: true

# Check whole-run answers against real changes (ONLY=phases; PARTS=shapes,real,boot,cost,large)
require "shellwords"
require_relative "support/programs"
require_relative "support/redmine"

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

def rdoc(*flags)
  library = RbConfig::CONFIG["rubylibdir"]
  files = %w[net optparse.rb fileutils.rb].map { File.join(library, _1) }
  tool = [RbConfig.ruby, *flags, File.join(RbConfig::CONFIG["bindir"], "rdoc"), "-q", "--force-update", "-O", *files]
  ["sh", "-c", "exec #{tool.shelljoin} -o ${TMPDIR:-/tmp}/corkscrews-rdoc 2>/dev/null"]
end

# SUITE is the command of a Minitest suite, to be run in SUITE_FOLDER.
def suite(*flags)
  ["sh", "-c", "cd #{ENV.fetch("SUITE_FOLDER", ".")} && exec #{ENV.fetch("SUITE")} --seed 1 #{flags.shelljoin}"]
end

def share(report, row) = 100.0 * row[:saves_ns] / report[:points].last[:baseline_ns]

# Each of these programs only computes, so CPU time tells its gain.
def check_change(name, predicted, old, new, corkscrews: Harness::CORKSCREWS)
  flags = %W[compare -q -f json --together --pairs #{ROUNDS}]
  result = Harness.parse(Harness.output(*corkscrews, *flags, "--", *old, "--", *new, err: File::NULL))
  change, high = result[:measures].find { _1[:name] == "cpu" }.values_at(:change, :high)
  text = format("%s: predicted %.1f, real %.1f ± %.1f, off by", name, predicted, -change, high - change)
  Harness.target(text, (predicted + change).abs, ..3)
end

def real
  memoized_rdoc
  slowest_test if ENV["SUITE"]
  hook_and_factory
end

def memoized_rdoc
  fix = Programs.recording(rdoc) { Programs.report(_1) }[:fixes].first or abort "RDoc got no fix"
  variants = [rdoc, ["env", "FIX=#{fix[:name]}", *rdoc("-r#{__dir__}/programs/memoize.rb")]]
  check_change("memoizing #{fix[:name]}", fix[:gain], *variants)
  pages = variants.map do |command|
    Dir.mktmpdir do |folder|
      Programs.run([{ "TMPDIR" => folder }, *command])
      Dir.glob("#{folder}/**/*.html").map { File.read(_1) }
    end
  end
  Harness.target("pages that changed, of #{pages.first.size}", (pages.first - pages.last).size, 0)
end

def slowest_test
  report = Programs.recording(suite) { Programs.report(_1) }
  test = report[:suite][:tests].first
  check_change("without #{test[:name]}", share(report, test), suite,
               suite("--exclude", test[:name]))
end

def hook_and_factory
  command = ["ruby", "#{__dir__}/programs/factory_suite.rb"]
  corkscrews = ["#{Harness::ROOT}/bin/with-servers", "corkscrews"]
  return puts("factory_bot cannot be required") unless system(corkscrews.first, "ruby", "-rfactory_bot", "-e1")

  report = Programs.recording(command, corkscrews:) { Programs.report(_1) }
  hooks, factories = report[:suite].values_at(:hooks, :factories)
  { "hook" => hooks.first, "factory" => factories.find { _1[:name] == "invoice" } }.each do |part, row|
    check_change("without a #{part}", share(report, row), command, [*command, part], corkscrews:)
  end
end

def boot
  Redmine.set_up
  corkscrews = ["#{Redmine::SCRIPTS}/serve.sh", Redmine::FOLDER, "0", "corkscrews"]
  command = %w[bundle exec ruby -r./config/environment -e1]
  Harness.output(*corkscrews, "run", "-q", "-o", "/out/boot.cork", "--", *command)
  report = Redmine.json("report", "/out/boot.cork")
  row = report[:boot][:initializers].find { _1[:name] == "eager_load!" }
  check_change("Redmine's boot without eager_load!", share(report, row), command,
               ["env", "INIT=/bench/lazy.rb", *command], corkscrews:)
end

# What recording adds to a program that does nothing is its own time. The rest is the slowdown.
def cost
  Dir.mktmpdir do |folder|
    recorded = ->(command) { [*Harness::CORKSCREWS, "run", "-q", "-o", "#{folder}/a.cork", "--", *command] }
    empty = [RbConfig.ruby, "-e", ""]
    own = Harness.median(Programs.pairs(4 * ROUNDS, empty, recorded[empty]).map { |plain, with| with - plain })
    Harness.target("seconds of its own", own, ..0.3)
    { "RDoc" => rdoc, "the suite" => (suite if ENV["SUITE"]) }.compact.each do |name, command|
      percents = Array.new(ROUNDS) { Programs.slowdown(command, folder) }
      Harness.target("#{name}: #{Harness.median_with_range(percents)}, percent slower", Harness.median(percents), ..3)
    end
  end
end

def large
  Programs.recording([RbConfig.ruby, "#{__dir__}/programs/large_suite.rb"]) do |recording|
    seconds, megabytes = Harness.report_cost([recording], "text")
    Harness.target("seconds for the report of 20,000 tests", seconds, ..10)
    Harness.target("megabytes for it", megabytes, ..500)
  end
end

Harness.run_parts(%w[shapes real boot cost large]) { |part| send(part) }
