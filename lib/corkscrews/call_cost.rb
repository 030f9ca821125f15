# frozen_string_literal: true

module Corkscrews
  # Measures what the tracer adds to one call on this machine.
  module CallCost
    CALLS = 4000
    ROUNDS = 5

    # The tracer skips the profiler's own files, so these methods claim to be from another.
    module_eval(<<~RUBY, "(calibration)", 1) # rubocop:disable Style/EvalWithLocation
      def self.nothing = nil
      def self.repeat(calls) = (nothing while (calls -= 1) >= 0)
    RUBY

    class << self
      # In nanoseconds. Another trace would count these calls, so beside one there is no figure.
      def of(clock)
        @costs ||= {}
        @costs[clock] ||= (measure(clock) unless Native.tracing?)
      end

      private

      def measure(clock)
        plain = fastest
        profile = Tacho::Profile.new
        Native.start_here(profile, File::NULL, "", clock.to_sym, false)
        [(fastest - plain).fdiv(CALLS), 0.0].max
      ensure
        profile.stop if profile&.recording?
      end

      def fastest
        Array.new(ROUNDS) do
          began = Native.now
          repeat(CALLS)
          (Native.now - began) * 1e9
        end.min
      end
    end
  end
end
