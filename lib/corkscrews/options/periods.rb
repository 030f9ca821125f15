# frozen_string_literal: true

module Corkscrews
  class Options
    # The options of a recording that stays on.
    class Periods
      include Checks

      NEEDS = { keep: %i[every push], budget: %i[every push], app: %i[push], push: %i[app] }.freeze

      def self.asked?(given) = given.values_at(:every, :push).any?

      def self.of(given)
        NEEDS.each do |name, others|
          raise UsageError, "--#{name} needs --#{others.first}" if given[name] && given.values_at(*others).none?
        end
        new(given) if asked?(given)
      end

      # Where to push, if anywhere.
      attr_reader :server

      def initialize(given)
        @given = given
        return unless given[:push]

        require_relative "../pyroscope"
        @server = Pyroscope.new(given[:push].to_s, given[:app].to_s)
      end

      def defaults = { output: "profiles", sample_period_ms: 10, source: false, allocations: server ? 1000 : 0 }

      def saves? = @given.key?(:output) || !server

      def to_h
        {
          every: seconds(:every, @given.fetch(:every, 60), 0.1..3600), saves: saves?, pushes: !server.nil?,
          keep: @given[:keep] && whole_number(:keep, @given[:keep], 1..1_000_000),
          budget: number(:budget, @given.fetch(:budget, 0.5), 0.01..100) / 100
        }
      end
    end
  end
end
