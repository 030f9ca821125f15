# frozen_string_literal: true

module Corkscrews
  module CLI
    class Tune
      # What a tournament found, as text or JSON.
      class Result
        FIGURES = %i[time latency memory].freeze

        # `unit` is the name of the progress point, if that counts throughput.
        def initialize(tournament, unit)
          @tournament = tournament
          @unit = unit
        end

        def to_h
          { kind: "tune", warnings: warnings, winner: @tournament.winner, variants: rows }
        end

        def to_s
          notes = warnings.map { |text| "\nWarning: #{text}" }
          [*rows.map { |row| line(row) }, *notes, "", *advice, ""].join("\n")
        end

        private

        # The leader's figures are those of its fresh runs.
        def rows
          (@tournament.variants - [Tournament::BASELINE]).map do |variant|
            is_confirmed = variant == @tournament.leader && @tournament.confirmation.size > 1
            rounds = is_confirmed ? @tournament.confirmation : @tournament.rounds
            { environment: variant, failure: @tournament.failures[variant], confirmed: is_confirmed,
              runs: rounds.count { |round| round.key?(variant) },
              **FIGURES.to_h { |figure| [figure, @tournament.change(rounds, variant, figure)] } }
          end
        end

        def warnings
          failure = @tournament.failures[Tournament::BASELINE]
          is_short = @tournament.leader && @tournament.confirmation.size < Tournament::CONFIRMING_PAIRS.min
          return ["The command as it is failed: #{failure}."] if failure
          return ["It was interrupted, so these are the figures so far."] if @tournament.interrupted?

          is_short ? ["The budget ran out before the leader was confirmed: raise --budget."] : []
        end

        def line(row)
          name = Settings.describe(row[:environment])
          return "#{name}\n  failed, and cannot win: #{row[:failure]}" if row[:failure]

          figures = FIGURES.filter_map { |figure| words(figure, row[figure], row[:runs]) if row[figure] }
          runs = "#{row[:runs]} #{"fresh " if row[:confirmed]}run#{"s" unless row[:runs] == 1}"
          "#{name}\n  #{[*figures, runs].join(", ")}"
        end

        def words(figure, change, runs)
          is_rate = figure == :time && @unit
          gain, *bounds = change.values.map { |less| is_rate ? 100 * less / [100 - less, 1].max : -less }
          name = { time: is_rate ? "throughput" : "time", latency: "latency", memory: "peak memory" }[figure]
          format("%s %+.0f%%", name, gain) + (runs > 1 ? format(" (%+.0f%% to %+.0f%%)", *bounds.sort) : "")
        end

        def advice
          winner = @tournament.winner or return ["No setting is known to be faster than the command as it is."]
          ["Confirmed on fresh runs. To use it:", *winner.map { |pair| "  export #{Settings.describe([pair])}" }]
        end
      end
    end
  end
end
