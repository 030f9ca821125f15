# frozen_string_literal: true

# Compare predictions with real speedups (ONLY=lock,knee; PARTS=replay,experiments,useless,ranking,coverage,idle)

require_relative "support/workload"

SECONDS = Float(ENV.fetch("SECONDS_EACH", "15"))
REAL_SECONDS = Float(ENV.fetch("REAL_SECONDS", "24"))
RANKING_SECONDS = Float(ENV.fetch("RANKING_SECONDS", "20"))
BEST = { "off_path" => "poll", "gvl_bound" => "render", "lock" => "commit", "knee" => "download" }.freeze

REPLAY_SECONDS = 5
SPEEDUPS = ENV.fetch("SPEEDUPS", "25,50").split(",").map(&:to_i)
USELESS_RUNS = Integer(ENV.fetch("USELESS_RUNS", "40"))

def chosen_workloads = Workload.all.select { |workload| Harness.chosen?(workload.name) }

# One recording of each workload is asked about every mark afterwards.
def replay
  results = chosen_workloads.flat_map do |workload|
    workload.replayable(REPLAY_SECONDS) do |file|
      workload.marks.product(SPEEDUPS).map do |mark, speedup|
        report = Programs.report(file, *workload.flags_for(mark), "--speedup", speedup.to_s)
        checked(workload, mark, speedup, report.dig(:points, 0, :targets, 0, :curve, 0))
      end
    end
  end
  summarize("replay alone", results, worst: 8)
  unfitted = results.compact.select { _1[:name].start_with?("unfitted") }
  summarize("of those, the workloads that the intervals were not fitted to", unfitted, worst: 8) if unfitted.any?
  services = results.compact.select { _1[:name].start_with?("service") }
  Harness.target("worst error on a call to a service", services.map { _1[:error] }.max, ..3) if services.any?
end

def experiments
  results = chosen_workloads.flat_map do |workload|
    workload.marks.map do |mark|
      checked(workload, mark, 50, workload.targets([*workload.flags_for(mark), "--speedup", "50"], SECONDS)[0][:tested])
    end
  end
  summarize("experiments alone", results, worst: 6)
end

# Nil where the profiler gave no figure.
def checked(workload, mark, speedup, at)
  name = "#{workload.name} #{mark.name} #{speedup}%"
  return puts("#{name}: no answer") unless at

  real, error = workload.real_gain(mark, REAL_SECONDS, speedup)
  puts format("%-30s real %5.1f ± %.1f  predicted %5.1f (%.1f to %.1f)", name, real, error,
              *at.values_at(:gain, :low, :high))
  { name:, real:, error: (at[:gain] - real).abs, width: at[:high] - at[:low],
    holds: real.between?(at[:low], at[:high]) }
end

def summarize(name, all, worst:)
  results = all.compact
  puts "#{name}: #{results.size} of #{all.size} answered, #{results.count { _1[:real] > 5 }} real gains over 5"
  Harness.target("with no answer", all.count(nil), 0)
  Harness.target("mean error", Harness.mean(results.map { _1[:error] }), ..3)
  Harness.target("worst error", results.map { _1[:error] }.max, ..worst)
  holding = results.count { _1[:holds] }
  Harness.target("percent of intervals that hold the real gain", 100.0 * holding / results.size, 90..)
  puts format("mean width of an interval: %.1f", Harness.mean(results.map { _1[:width] }))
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
    workload = Workload.new(name)
    found = workload.mark_of(workload.targets([], RANKING_SECONDS).first)&.name
    Harness.target("#{name}: first after #{RANKING_SECONDS} s", found, best)
  end
end

# At a speedup of 0 an experiment is one more baseline.
def coverage
  workloads = %w[serial gvl_bound lock library].select { |name| Harness.chosen?(name) }.map { Workload.new(_1) }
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

Harness.run_parts(%w[replay experiments useless ranking coverage idle]) { |part| send(part) }
