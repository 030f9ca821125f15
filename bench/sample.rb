# frozen_string_literal: true

# Measure the sampler's cost and accuracy, and GCProfiler's speed (ONLY=plain,yjit,threads,shares,table,memory)

require_relative "support/harness"

$stdout.sync = true
SUPPORT = File.join(__dir__, "support")

Dir.mktmpdir do |folder|
  Harness.build_floors(folder)
  { "plain" => [[], 1], "yjit" => [["--yjit"], 1], "threads" => [[], 100] }.each do |name, (flags, threads)|
    next unless Harness.chosen?(name)

    puts "#{name}: percent slower at 1 kHz, 150 frames deep, with #{threads} threads"
    print Harness.output(RbConfig.ruby, "-I#{folder}", *flags, "#{SUPPORT}/sample_cost.rb", threads.to_s)
  end
end

print Harness.output(RbConfig.ruby, "#{SUPPORT}/known_shares.rb") if Harness.chosen?("shares")

if Harness.chosen?("table")
  require "corkscrews"
  profilers = [Corkscrews::GCProfiler, GC::Profiler].each(&:enable)
  100_000.times { GC.start(full_mark: false) }
  rounds = Array.new(7) { profilers.map { |profiler| Harness.seconds { profiler.result } } }
  puts format("formatting 100,000 records: %.0f ms, and GC::Profiler %.0f ms",
              *rounds.transpose.map { 1000 * Harness.median(_1) })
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
  puts "sampling for #{seconds} s grows the process by #{(after - before).round} MB"
end
