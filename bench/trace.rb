# frozen_string_literal: true

# Time the tracer from start to stop, beside an empty hook and any peer that can be required

require_relative "support/harness"

# The Tacho gem cannot be loaded beside this one, so the peers have a process of their own.
def speed(work, folder)
  puts "#{work}: nanoseconds added to a call, and times the empty hook"
  %w[corkscrews peers].each do |side|
    Harness.measure(RbConfig.ruby, "-I#{folder}", "#{__dir__}/support/traced.rb", side, work, folder)
  end
end

def scale(depth, folder)
  file = File.join(folder, "scale.cork")
  program = "def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2); #{depth}.times { fib(28) }; #{Harness::PRINT_PEAK}"
  plain, traced = [[], [*Harness::CORKSCREWS, "trace", "-q", "-o", file, "--"]].map do |command|
    Float(Harness.output(*command, RbConfig.ruby, "-e", program))
  end
  seconds, megabytes = Harness.report_cost(file, "json")
  calls = depth * 1_028_457
  puts format("%d million calls: %.1f bytes a call, the process grows by %.0f MB, a report takes %.2f s and %.0f MB",
              calls / 1e6, File.size(file).fdiv(calls), traced - plain, seconds, megabytes)
end

Dir.mktmpdir do |folder|
  Harness.build_floors(folder)
  %w[fib rexml rdoc].each { |work| speed(work, folder) if Harness.chosen?(work) }
  [10, 100].each { |depth| scale(depth, folder) } if Harness.chosen?("scale")
end
