# frozen_string_literal: true

module Corkscrews
  module CLI
    class Tune
      # Runs variants in turns, drops clear losers, and confirms the leader on fresh runs. Only those
      # name a winner: the best of many noisy figures always looks better than it is.
      # Variants that set the same names are rivals. The others can be used together.
      class Tournament
        BASELINE = {}.freeze
        MOST_ROUNDS = 6
        CONFIRMING_PAIRS = (3..6)

        attr_reader :variants, :rounds, :confirmation, :failures, :leader

        # The block runs a variant, and returns a hash with its `time`.
        def initialize(variants, deadline:, clock:, &measure)
          @variants = @alive = [BASELINE, *variants].uniq
          @deadline = deadline
          @clock = clock
          @measure = measure
          @rounds = []
          @confirmation = []
          @failures = {}
          @longest = 0
        end

        def play
          explore while @rounds.empty? || (@rounds.size < MOST_ROUNDS && @alive.size > 2 && affords_round?)
          @leader = best_together
          @variants |= [@leader].compact
          confirm if @leader && !@failures.key?(BASELINE)
        rescue Interrupt
          @interrupted = true
        end

        def interrupted? = @interrupted == true

        # A run that is cut short has no length fixed beforehand, and so proves nothing.
        def winner
          is_whole = @confirmation.size >= CONFIRMING_PAIRS.min && !interrupted? && !@failures.key?(@leader)
          @leader if is_whole && change(@confirmation, @leader)&.fetch(:low)&.positive?
        end

        # Percent less of a figure than `other` had in the same rounds, with its 95% interval.
        def change(rounds, variant, figure = :time, other = BASELINE)
          pairs = rounds.map { |round| [other, variant].map { |side| round.dig(side, figure) } }.select(&:all?)
          Native.estimate(pairs)&.then { |figures| %i[gain low high].zip(figures).to_h }
        end

        private

        def explore
          run_round(@alive.rotate(@rounds.size), @rounds)
          rivals = best_of_each_kind.to_h { |variant| [variant.keys, variant] }
          @alive = (@alive - @failures.keys).reject do |variant|
            loses?(variant, rivals[variant.keys]) || loses?(variant, BASELINE)
          end
        end

        def loses?(variant, other)
          variant != BASELINE && change(@rounds, variant, :time, other)&.fetch(:high)&.negative? == true
        end

        # The best first.
        def best_of_each_kind
          tried = (@alive - [BASELINE] - @failures.keys).select { |variant| change(@rounds, variant) }
          tried.sort_by { |variant| -change(@rounds, variant)[:gain] }.uniq(&:keys)
        end

        def best_together
          best, *others = best_of_each_kind
          best&.merge(*others.select { |variant| change(@rounds, variant)[:low].positive? })
        end

        def confirm
          [runs_left / 2, CONFIRMING_PAIRS.max].min.times do |pair|
            run_round([BASELINE, @leader].rotate(pair), @confirmation) unless @failures.key?(@leader)
          end
        end

        def run_round(variants, rounds)
          rounds << (round = {})
          variants.each do |variant|
            break if runs_left.zero?

            began = @clock.call
            round[variant] = @measure.call(variant)
          rescue Error => e
            @failures[variant] = e.message
          ensure
            @longest = [@longest, @clock.call - began].max if began
          end
        end

        def affords_round? = runs_left >= @alive.size + (2 * (CONFIRMING_PAIRS.min + 1))

        def runs_left = ((@deadline - @clock.call) / [@longest, 0.001].max).floor.clamp(0..)
      end
    end
  end
end
