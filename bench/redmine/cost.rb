# frozen_string_literal: true

# An initializer (INIT) that measures what a recording costs, by switching it on and off within one run.
# RECORDING is sample, periods, replay, memory, or vernier for that gem's retained mode.
$LOAD_PATH.unshift("/opt/corkscrews/lib", *ENV.fetch("PEER_PATH", "").split(":"))
require ENV["RECORDING"] == "vernier" ? "vernier" : "corkscrews"

# Whole runs differ by far more than a recording costs.
module Cost
  PERIOD = Float(ENV.fetch("PERIOD", "1"))
  # A recording names all frames afresh as it starts, which a long one does once.
  SETTLING = Float(ENV.fetch("SETTLING", "0.5"))
  RECORDINGS = {
    "sample" => ->(&work) { Corkscrews.sample(output: File::NULL, &work) },
    "periods" => ->(&work) { Corkscrews.sample(every: 60, allocations: 1000, output: "/tmp/periods", &work) },
    "replay" => ->(&work) { Corkscrews.run(output: File::NULL, replay_only: true, &work) },
    "memory" => ->(&work) { Corkscrews.memory(output: File::NULL, &work) },
    "vernier" => ->(&work) { Vernier.trace_retained(gc: false, &work) }
  }.freeze

  class << self
    def alternate
      sleep ENV.fetch("WARM", 0).to_f + 3
      @pairs = []
      at_exit { report(@pairs[0...-1]) } # the load had ended in the last one
      loop { @pairs << [true, false].shuffle.to_h { |on| [on, on ? recorded_pace : pace] } }
    end

    private

    def recorded_pace
      result = nil
      RECORDINGS.fetch(ENV.fetch("RECORDING")).call { result = sleep(SETTLING) && pace }
      result
    end

    # Objects are in proportion to requests, and far more. Collections come in lumps, and are left out.
    def pace
      now = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC) - (GC.total_time / 1e9) }
      start = now.call
      before = GC.stat(:total_allocated_objects)
      sleep PERIOD
      (GC.stat(:total_allocated_objects) - before) / (now.call - start)
    end

    def report(pairs)
      on = pairs.sum { |pair| pair[true] } / pairs.size
      ratio = pairs.sum { |pair| pair[false] } / pairs.size / on
      variance = pairs.sum { |pair| (pair[false] - (ratio * pair[true]))**2 } / (pairs.size - 1)
      warn format("slower by %.1f +- %.1f", 100 * (ratio - 1), 100 * Math.sqrt(variance / pairs.size) / on)
    end
  end
end

Rails.application.config.after_initialize { Thread.new { Cost.alternate } }
