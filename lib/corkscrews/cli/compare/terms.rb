# frozen_string_literal: true

require_relative "../load"

module Corkscrews
  module CLI
    class Compare
      # The options of a comparison, checked, as the extension takes them.
      module Terms
        OPTIONS = %i[base together threshold budget pairs].freeze
        MEASURES = %w[wall cpu objects peak_memory].freeze

        module_function

        def of(given)
          load, pairs, budget = given.values_at(:load, :pairs, :budget)
          raise UsageError, "give --pairs or --budget, not both" if pairs && budget

          check_port(load) if load && given[:together]
          {
            pairs: pairs && Options::Checks.whole_number(:pairs, pairs, 2..10_000),
            budget: Options::Checks.seconds(:budget, budget || (load ? 300 : 60), 1..1e6),
            together: given.key?(:together), has_load: !load.nil?, is_cut: given.key?(:duration),
            thresholds: given.fetch(:threshold, []).map { |text| threshold(text) }
          }
        end

        def threshold(text)
          name, sign, percent = text.scrub.rpartition("=")
          { measure: (Options::Checks.choice(:threshold, name, MEASURES) unless sign.empty?),
            percent: Options::Checks.number(:threshold, percent.delete_suffix("%"), 0..1e6) }
        end

        # Both loads would reach one server.
        def check_port(load)
          port = load.b[Load::LOCAL_PORT, 1]
          return if port.nil? || load.b.match?(Load::OWN_PORT)

          raise UsageError, "with --together each variant has its own port: write $PORT for #{port} in --load, " \
                            "inside single quotes, and have the program listen there"
        end
      end
    end
  end
end
