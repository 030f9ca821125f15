# frozen_string_literal: true

# Check plan and tune against real runs (PARTS=ceiling,shop,redmine,tune; ROUNDS=6; REAL_SECONDS=30)
require_relative "support/redmine"
require_relative "support/shop"
require_relative "support/turns"

ROUNDS = Integer(ENV.fetch("ROUNDS", "6"))
SECONDS = Integer(ENV.fetch("REAL_SECONDS", "30"))
POOLED = [RbConfig.ruby, "#{__dir__}/support/pooled.rb"].freeze
LOAD_SHARE = 0.7

def per_second(text) = Float(text[%r{([\d.]+) requests/s}, 1] || abort(text))

def planned(file, threads, workers, *flags)
  flags += ["--threads", threads.to_s, "--workers", [workers, 1].max.to_s, "--format", "json"]
  Harness.parse(Harness.output(*Harness::CORKSCREWS, "plan", file, *flags))[:settings].first
end

def percent_off(predicted, real) = 100 * ((predicted / real) - 1).abs

# Single runs differ widely, so all settings are served at once, by turns, and each goes by its ratio to the recorded
# one. The block gives a setting's command. Each round has new processes, which have a bias of their own.
def check_throughput(file, recorded)
  settings = [[recorded, 0], *([1, 2, 5, 16] - [recorded]).product([0]), [recorded, 2]]
  commands = settings.each_with_index.map { |setting, place| yield(*setting, place, settings.size) }
  rounds = Array.new(ROUNDS) { Turns.outputs(commands).map { per_second(_1) } }
  plans = settings.map { planned(file, *_1)[:per_second] }
  settings.each_with_index.drop(1).each do |setting, place|
    check_ratio(setting, plans[place] / plans.first, rounds.map { _1[place] / _1.first })
  end
end

def check_ratio(setting, planned, ratios)
  real = Harness.mean(ratios)
  name = format("%d threads, %d workers: %.2f times planned, %.2f ± %.2f real, percent off", *setting, planned, real,
                Harness.standard_error(ratios))
  Harness.target(name, percent_off(planned, real), ..10)
end

def check_latency(file, threads, bounds)
  rate = (LOAD_SHARE * planned(file, threads, 0)[:per_second]).round(2)
  plan = planned(file, threads, 0, "--rate", rate.to_s)
  runs = Array.new(3) { yield rate }
  bounds.each do |name, bound|
    real = Harness.median(runs.map { |text| Float(text[/#{name} ([\d.]+) ms/, 1]) })
    predicted = plan[:"#{name}_ns"] / 1e6
    text = format("%s at %.1f a second: %.1f ms planned, %.1f real, percent off", name, rate, predicted, real)
    Harness.target(text, percent_off(predicted, real), ..bound)
  end
end

def advice(file)
  plan = Harness.parse(Harness.output(*Harness::CORKSCREWS, "plan", file, "--format", "json"))
  [plan[:advice], *plan[:recommended]&.then { plan[:settings][_1].values_at(:threads, :workers) }].join(" ")
end

# The block records the same load again, and returns the file.
def check_neighbours(file, &)
  same_or_withheld = /\A(#{advice(file)}|withheld)\z/
  Harness.target("advice beside busy neighbours", advice(Harness.beside_neighbours(&)), same_or_withheld)
end

def check_speed(file)
  grid = %w[--threads 1,2,3,5,16 --workers 1,2,3,4]
  seconds = Harness.seconds { Harness.output(*Harness::CORKSCREWS, "plan", *grid, file) }
  Harness.target("seconds for a plan of 20 settings", seconds, ..2)
end

def ceiling(folder)
  Harness.output(*Harness::CORKSCREWS, "run", "-q", "--replay-only", "-o", "#{folder}/a.cork", "--", *POOLED, "2", "5")
  [4, 16].each do |threads|
    predicted = planned("#{folder}/a.cork", threads, 1)[:per_second]
    real = per_second(Harness.output(*POOLED, threads.to_s, "5"))
    Harness.target("#{threads} threads: #{predicted.round} planned, #{real.round} real, percent off",
                   percent_off(predicted, real), ..10)
  end
end

def shop(folder)
  record = ->(path) { path.tap { Shop.corkscrews("run", "-q", "-o", path, "--", *Shop::SERVE, "30") } }
  file = record.call("#{folder}/shop.cork")
  check_neighbours(file) { record.call("#{folder}/busy.cork") }
  check_throughput(file, 4) { |threads, workers, _, all| Shop.command(4 * all, threads:, workers:, settle: all) }
  check_latency(file, 4, p50: 20, p99: 30) { |rate| Shop.serve(8, threads: 4, workers: 0, rate:) }
  check_speed(file)
end

def redmine(_folder)
  Redmine.set_up
  file = Redmine.outside(Redmine.record("plan", 60, "run"))
  check_neighbours(file) { Redmine.outside(Redmine.record("busy", 60, "run")) }
  # A warm-up of its own would leave a backlog, which more threads and connections make longer.
  check_throughput(file, 5) do |threads, workers, place, all|
    Redmine.command((SECONDS + 8) * all, threads:, workers:, warm: 0, settle: 8 * all, port: 17_300 + (2 * place))
  end
  check_latency(file, 5, p50: 20) { |rate| Redmine.serve(20, rate:) }
  check_speed(file)
end

def tune(folder)
  file = "#{folder}/tune.json"
  seconds = Harness.seconds { Shop.corkscrews("tune", "-q", "--budget", "300", "-o", file, "--", *Shop::SERVE, "4") }
  result = Harness.parse(File.read(file))
  result[:variants].each { |variant| puts "  #{variant[:environment]}: #{variant[:time]}" }
  yjit = result[:variants].find { |variant| variant[:environment].keys == [:RUBY_YJIT_ENABLE] }
  Harness.target("the lower bound of YJIT's gain", yjit[:time][:low], 0.001..)
  Harness.target("seconds", seconds, ..300)
end

Dir.mktmpdir { |folder| Harness.run_parts(%w[ceiling shop redmine tune]) { |part| send(part, folder) } }
