# frozen_string_literal: true

# Compare causal predictions with real speedups (ONLY=lock,knee; PARTS=gains,ranking,coverage,idle)

require_relative "support/workload"

$stdout.sync = true
SECONDS = Float(ENV.fetch("SECONDS_EACH", "15"))
REAL_SECONDS = Float(ENV.fetch("REAL_SECONDS", SECONDS))
RANKING_SECONDS = Float(ENV.fetch("RANKING_SECONDS", "20"))
BEST = { "off_path" => "poll", "gvl_bound" => "render", "lock" => "commit", "knee" => "download" }.freeze

# The real gain is measured on both sides of the prediction, since the machine drifts.
def error_of(workload, mark)
  before = workload.real_gain(mark, REAL_SECONDS / 2)
  point = workload.targets([*workload.flags_for(mark), "--speedup", "50"], SECONDS).first[:curve].first
  real = (before + workload.real_gain(mark, REAL_SECONDS / 2)) / 2
  puts format("%-24s real %5.1f  predicted %5.1f (%5.1f to %5.1f)  error %4.1f", "#{workload.name} #{mark.name}",
              real, *point.values_at(:gain, :low, :high), (point[:gain] - real).abs)
  (point[:gain] - real).abs
end

def gains
  workloads = Workload.all.select { |workload| Harness.chosen?(workload.name) }
  errors = workloads.flat_map { |workload| workload.marks.map { |mark| error_of(workload, mark) } }
  puts format("mean error %.1f points (target 3), worst %.1f (target 6)", Harness.mean(errors), errors.max)
end

def ranking
  BEST.select { |name, _| Harness.chosen?(name) }.each do |name, best|
    workload = Workload.named(name)
    found = workload.mark_of(workload.targets([], RANKING_SECONDS).first)&.name
    puts "#{name}: #{found.inspect} ranks first after #{RANKING_SECONDS} s (#{found == best ? "right" : "WRONG"})"
  end
end

# At a speedup of 0 an experiment is one more baseline.
def coverage
  workloads = %w[serial gvl_bound lock library].select { |name| Harness.chosen?(name) }.map { Workload.named(_1) }
  points = (workloads * 4).flat_map do |workload|
    flags = workload.marks.flat_map { |mark| workload.flags_for(mark) }
    workload.targets([*flags, "--speedup", "0"], 5).map { |target| target[:curve].first }
  end
  covering = points.count { |point| point[:low] <= 0 && point[:high] >= 0 }
  puts "baseline against baseline: #{covering} of #{points.size} intervals contain zero (target: about 95%)"
end

def idle
  puts Harness.output(RbConfig.ruby, "-I#{Harness::ROOT}/lib", "#{__dir__}/support/idle_cost.rb")
end

ENV.fetch("PARTS", "gains,ranking,coverage,idle").split(",").each { |part| send(part) }
