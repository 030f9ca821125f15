# frozen_string_literal: true

# Compare causal predictions with real speedups (ONLY=lock,knee; PARTS=gains,useless,ranking,coverage,idle)

require_relative "support/workload"

SECONDS = Float(ENV.fetch("SECONDS_EACH", "15"))
REAL_SECONDS = Float(ENV.fetch("REAL_SECONDS", SECONDS))
RANKING_SECONDS = Float(ENV.fetch("RANKING_SECONDS", "20"))
BEST = { "off_path" => "poll", "gvl_bound" => "render", "lock" => "commit", "knee" => "download" }.freeze

REPLAY_SECONDS = 5
USELESS_RUNS = Integer(ENV.fetch("USELESS_RUNS", "40"))

# The real gain is measured on both sides of the predictions, since the machine drifts.
def errors_of(workload, mark)
  flags = [*workload.flags_for(mark), "--speedup", "50"]
  before = workload.real_gain(mark, REAL_SECONDS / 2)
  tested = workload.targets(flags, SECONDS).first[:curve].first[:gain]
  replayed, is_warned = replay(workload, flags)
  real = (before + workload.real_gain(mark, REAL_SECONDS / 2)) / 2
  puts format("%-24s real %5.1f  with experiments %5.1f  replay alone %5.1f%s", "#{workload.name} #{mark.name}",
              real, tested, replayed || Float::NAN, is_warned ? " (warned)" : "")
  { tested: (tested - real).abs, replayed: replayed && (replayed - real).abs, is_warned: is_warned }
end

def replay(workload, flags)
  report = workload.report([*flags, "--replay-only"], REPLAY_SECONDS)
  target = report[:points].first[:targets].first
  [target&.dig(:curve, 0, :gain), [*report[:warnings], *target&.fetch(:warnings)].any?]
end

def gains
  workloads = Workload.all.select { |workload| Harness.chosen?(workload.name) }
  errors = workloads.flat_map { |workload| workload.marks.map { |mark| errors_of(workload, mark) } }
  Harness.target("with experiments, mean error", Harness.mean(errors.map { _1[:tested] }), ..3)
  Harness.target("with experiments, worst error", errors.map { _1[:tested] }.max, ..6)
  Harness.target("replay alone, mean error", Harness.mean(errors.filter_map { _1[:replayed] }), ..3)
  unwarned = errors.reject { _1[:is_warned] }.map { _1[:replayed] || Float::INFINITY }
  Harness.target("replay alone, worst error with no warning", unwarned.max, ..8)
end

def useless
  flags = (1..12).flat_map { |number| ["--method", "Object#useless#{number}"] }
  command = [RbConfig.ruby, "#{__dir__}/support/useless.rb", "10"]
  runs = Array.new(USELESS_RUNS) { Harness.profile("run", [*flags, "--speedup", "50"], command)[:points][0][:targets] }
  percent = ->(list, &test) { 100.0 * list.count(&test) / list.size }
  Harness.target("percent of runs in which one pays", percent.call(runs) { _1.first[:verdict] == "pays" }, ..5)
  leaders = runs.map { |targets| targets.first[:curve].first }
  Harness.target("percent of leaders that hold 0", percent.call(leaders) { (_1[:low].._1[:high]).cover?(0) }, 90..)
  Harness.target("percent cleared in 10 s", percent.call(runs.flatten) { _1[:verdict] == "no_gain" }, 80..)
end

def ranking
  BEST.select { |name, _| Harness.chosen?(name) }.each do |name, best|
    workload = Workload.named(name)
    found = workload.mark_of(workload.targets([], RANKING_SECONDS).first)&.name
    Harness.target("#{name}: first after #{RANKING_SECONDS} s", found, best)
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
  Harness.target("percent of #{points.size} baselines that hold zero", 100.0 * covering / points.size, 90..)
end

def idle
  Harness.measure(RbConfig.ruby, "-I#{Harness::ROOT}/lib", "#{__dir__}/support/idle_cost.rb")
end

Harness.run_parts(%w[gains useless ranking coverage idle]) { |part| send(part) }
