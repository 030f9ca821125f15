# frozen_string_literal: true

# Measure the sampler (ONLY=plain,yjit,threads,one_core,mix,shares,table,memory)

require_relative "support/harness"

SUPPORT = File.join(__dir__, "support")

Dir.mktmpdir do |folder|
  Harness.build_floors(folder)
  ruby = [RbConfig.ruby, "-I#{folder}"]
  { "plain" => [ruby, 1], "yjit" => [[*ruby, "--yjit"], 1], "threads" => [ruby, 100],
    "one_core" => [[{ "ONE_CORE" => "1" }, "taskset", "-c", "0", *ruby], 1] }.each do |name, (command, threads)|
    next unless Harness.chosen?(name)

    puts "#{name}: percent slower at 1 kHz, 150 frames deep, with #{threads} threads"
    Harness.measure(*command, "#{SUPPORT}/sample_cost.rb", threads.to_s)
  end
end

if Harness.chosen?("mix")
  [[], ["--yjit"]].each do |flags|
    puts "the worst share of a seeded mix, in points #{flags.first}"
    Harness.measure(RbConfig.ruby, *flags, "#{SUPPORT}/mix.rb")
  end
end

Harness.measure(RbConfig.ruby, "#{SUPPORT}/known_shares.rb") if Harness.chosen?("shares")

if Harness.chosen?("table")
  require "corkscrews"
  profilers = [Corkscrews::GCProfiler, GC::Profiler].each(&:enable)
  100_000.times { GC.start(full_mark: false) }
  rounds = Array.new(7) { profilers.map { |profiler| Harness.seconds { profiler.result } } }
  own, stock = rounds.transpose.map { (1000 * Harness.median(_1)).round }
  Harness.target("milliseconds to format 100,000 records, against GC::Profiler", own, ..stock)
end

if Harness.chosen?("memory")
  seconds = Integer(ENV.fetch("MEMORY_SECONDS", "600"))
  program = <<~RUBY
    require "#{SUPPORT}/library_work"
    work = -> { LibraryWork.beneath(150) { LibraryWork.rexml + LibraryWork.rdoc } }
    200.times { work.call }
    #{Harness::PRINT_PEAK}
    deadline = Time.now + #{seconds}
    Corkscrews.sample(output: File::NULL) { work.call while Time.now < deadline }
    #{Harness::PRINT_PEAK}
  RUBY
  before, after = Harness.output(RbConfig.ruby, "-rcorkscrews", "-e", program).split.map(&:to_f)
  Harness.target("megabytes that sampling for #{seconds} s adds", after - before, ..20)
end
