# frozen_string_literal: true

# Prints what each kind of recording costs Redmine, from forks that take turns at the same requests.
# It runs under `serve.sh FOLDER 0`. ONLY picks recordings, and PEER_PATH adds Vernier's retained mode.
$LOAD_PATH.unshift("/opt/corkscrews/lib", *ENV.fetch("PEER_PATH", "").split(":"))
require "corkscrews"
require "vernier" if ENV["PEER_PATH"]
require "/opt/corkscrews/bench/support/turns"
Dir.mktmpdir { |folder| Harness.build_floors(folder).then { require "#{folder}/floors" } }

# Each with the most percent that it may cost. A bare ticker and an empty hook on objects are floors.
RECORDINGS = {
  "periods" => [1, ->(&work) { Corkscrews.sample(every: 60, allocations: 1000, output: "/tmp/periods", &work) }],
  "replay" => [2, ->(&work) { Corkscrews.run(output: File::NULL, replay_only: true, &work) }],
  "memory" => [5, ->(&work) { Corkscrews.memory(output: File::NULL, &work) }],
  "sample" => [nil, ->(&work) { Corkscrews.sample(output: File::NULL, &work) }],
  "ticker" => [nil, ->(&work) { with_bare_ticker(&work) }],
  "object_hook" => [nil, ->(&work) { with_object_hook(&work) }],
  "vernier" => ([nil, ->(&work) { Vernier.trace_retained(gc: false, &work) }] if ENV["PEER_PATH"])
}.compact.select { |name, _| Harness.chosen?(name) }
# A recording names all frames afresh as it starts, which a long one does once.
STEADY = (10...40)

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
work = ->(number) { browser.get(path(number)) == 200 or abort "#{path(number)} failed" }
30.times(&work)
Turns.slowdowns(RECORDINGS.transform_values(&:last), Integer(ENV.fetch("ROUNDS", "12")), { steady: STEADY }, &work)
     .each do |(name, _), percents|
  text = "#{name}: #{Harness.median_with_range(percents)}, percent slower"
  RECORDINGS[name].first ? Harness.target(text, Harness.median(percents), ..RECORDINGS[name].first) : puts(text)
end
