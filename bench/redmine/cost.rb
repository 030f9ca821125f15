# frozen_string_literal: true

# Prints what each kind of recording costs Redmine, from forks that take turns at the same requests.
# It runs under `serve.sh FOLDER 0`. ONLY picks recordings, and PEER_PATH adds the peers that it holds.
$LOAD_PATH.unshift("/opt/corkscrews/lib", *ENV.fetch("PEER_PATH", "").split(":"))
require "corkscrews"
require "/opt/corkscrews/bench/support/samplers"
require "/opt/corkscrews/bench/support/turns"
Dir.mktmpdir { |folder| Harness.build_floors(folder).then { require "#{folder}/floors" } }

# What a recording listens to, with hooks that do nothing.
module Stripped
  TEMPLATES = ActionView::Template.instance_method(:render)
  ASSOCIATIONS = ActiveRecord::Associations::Association.instance_method(:find_target)

  module_function

  def start(_name, _id, _payload) = nil

  def finish(_name, _id, _payload) = nil

  # As often, and for as many objects, as a recording that stays on has its hook.
  def open_windows
    due = 0
    ActiveSupport::Notifications.subscribe("start_processing.action_controller") do
      next if Harness.now < due

      open_object_window(4000)
      due = [due + 0.5, Harness.now - 0.5].max
    end
  end

  # Nothing is undone, since the fork ends with it.
  def record(period_ms, *methods)
    ActiveSupport::Notifications.subscribe("sql.active_record", self)
    methods.each { |target| TracePoint.new(:call, :return) { nil }.enable(target:) }
    with_ticker(period_ms, true) { with_wait_hooks { yield } } # rubocop:disable Style/ExplicitBlockArgument
  end
end

# Each with the most percent that it may cost once steady.
RECORDINGS = {
  "periods" => [1, ->(&work) { Corkscrews.sample(every: 60, allocations: 1000, output: "/tmp/periods", &work) }],
  "periods_floor" => [nil, ->(&work) { Stripped.open_windows && Stripped.record(10, Stripped::TEMPLATES, &work) }],
  "replay" => [2, ->(&work) { Corkscrews.run(output: File::NULL, replay_only: true, &work) }],
  "replay_floor" => [nil, ->(&work) { Stripped.record(1, Stripped::TEMPLATES, Stripped::ASSOCIATIONS, &work) }],
  "memory" => [5, ->(&work) { Corkscrews.memory(output: File::NULL, &work) }],
  "memory_floor" => [nil, ->(&work) { with_object_hook(&work) }],
  "sample" => [nil, ->(&work) { Corkscrews.sample(output: File::NULL, &work) }],
  "vernier_retained" => ([nil, ->(&work) { Vernier.trace_retained(gc: false, &work) }] if defined?(Vernier)),
  **Samplers::PEERS.transform_values { |peer| [nil, peer] }
}.compact.select { |name, _| Harness.chosen?(name) }
# In requests. All frames and lines are new to a recording as it starts.
PARTS = { "first seconds" => 0...30, "steady" => 30...90 }.freeze
# Minor ones, and major ones.
REQUESTS_PER_COLLECTION = [5, 60].freeze
QUERIES_PER_TURN = 10

# As mix.lua has them.
def path(number)
  project = "/projects/project#{(number % 3) + 1}"
  case %i[issue list wiki issue api issue wiki list issue api][number % 10]
  when :issue then "/issues/#{(number * 37 % 300) + 1}"
  when :list then "#{project}/issues?page=#{(number % 2) + 1}"
  when :wiki then "#{project}/wiki/Page#{(number % 7) + 1}"
  else "/issues.json?limit=25&offset=#{number % 7 * 25}"
  end
end

ActionController::Base.allow_forgery_protection = false
browser = ActionDispatch::Integration::Session.new(Corkscrews::Rack.new(Rails.application))
browser.post("/login", params: { username: "user1", password: "password1" })
queries = 0
# A fork that stopped inside a transaction would lock the other out.
ActiveSupport::Notifications.subscribe("sql.active_record") do |*, payload|
  next if payload[:name] == "TRANSACTION" || payload[:connection].transaction_open?

  Turns.rest if ((queries += 1) % QUERIES_PER_TURN).zero?
end
# Left alone, twin forks grow their heaps differently, and one can collect ten times as often as the other.
GC.disable
work = lambda do |number|
  browser.get(path(number)) == 200 or abort "#{path(number)} failed"
  is_due, is_full = REQUESTS_PER_COLLECTION.map { |count| ((number + 1) % count).zero? }
  GC.start(full_mark: is_full, immediate_mark: false, immediate_sweep: false) if is_due
end
30.times(&work)
Turns.slowdowns(RECORDINGS.transform_values(&:last), Integer(ENV.fetch("ROUNDS", "12")), PARTS, &work)
     .each do |(name, part), percents|
  text = "#{name}, #{part}: #{Harness.median_with_range(percents)}, percent slower"
  bound = RECORDINGS[name].first if part == "steady"
  bound ? Harness.target(text, Harness.median(percents), ..bound) : puts(text)
end
