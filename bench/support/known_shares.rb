# frozen_string_literal: true

# A thread that times its own parts, against what the sampler says of them.

require "corkscrews"
require_relative "harness"

def spin(seconds, deadline = Harness.now + seconds) = (nil while Harness.now < deadline)

TEXT = "ruby" * 60_000_000
LOCK = Mutex.new

def on_cpu = spin(0.25)
def in_c_call = TEXT.sum
def asleep = sleep(0.2)
def on_lock = LOCK.synchronize { nil }
def for_gvl = Thread.pass

def prepare(part)
  Thread.new { LOCK.synchronize { sleep 0.15 } }.then { Thread.pass until LOCK.locked? } if part == :on_lock
  Thread.new { spin(0.08) } if part == :for_gvl
end

spent = Hash.new(0)
report = Dir.mktmpdir do |folder|
  recording = Corkscrews.sample(output: "#{folder}/shares.cork") do
    (%i[on_cpu in_c_call asleep on_lock for_gvl] * 4).each do |part|
      prepare(part)
      spent[part] += Harness.seconds { send(part) }
    end
  end
  JSON.parse(recording.report(+"", format: :json, thread: "main"))
end
spent.each do |part, seconds|
  reported = report["methods"].find { |method| method["name"] == "Object##{part}" }["total_ns"]
  real = 100 * seconds / spent.values.sum
  off = (real - (100.0 * reported / report["total_ns"])).abs
  Harness.target("#{part} takes #{real.round(1)}%, points off", off, ..1)
end
