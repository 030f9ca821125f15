# frozen_string_literal: true

module Corkscrews
  class Options
    # The options of a recording that stays on.
    class Periods
      include Checks

      NEEDS = { keep: %i[every push], keep_mb: %i[every push], budget: %i[every push], app: %i[push],
                push: %i[app] }.freeze
      APP = %r{\A[A-Za-z0-9_./-]{1,200}\z}n
      KEEP_MB = 1000

      def self.asked?(given) = given.values_at(:every, :push).any?

      def self.of(given)
        NEEDS.each do |name, others|
          next unless given[name] && given.values_at(*others).none?

          raise UsageError, "--#{name.to_s.tr("_", "-")} needs --#{others.first}"
        end
        new(given) if asked?(given)
      end

      def initialize(given)
        @given = given
      end

      def push
        return unless @given[:push]

        app = @given[:app].to_s
        refuse(:app, "made of letters, digits, _, ., - and /", app) unless app.b.match?(APP)
        { url: @given[:push].to_s, app: app }
      end

      def defaults = { output: "profiles", sample_period_ms: 10, source: false, allocations: push ? 1000 : 0 }

      def saves? = @given.key?(:output) || !push

      def to_h
        {
          every: seconds(:every, @given.fetch(:every, 60), 0.1..3600), saves: saves?,
          most_bytes: (number(:keep_mb, @given.fetch(:keep_mb, KEEP_MB), 0.001..1e9) * (1 << 20)).round,
          keep: @given[:keep] && whole_number(:keep, @given[:keep], 1..1_000_000),
          budget: number(:budget, @given.fetch(:budget, 0.5), 0.01..100) / 100
        }
      end
    end
  end
end
