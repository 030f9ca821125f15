# frozen_string_literal: true

require "json"
require "rbconfig"
require "shellwords"

module Corkscrews
  module CLI
    class Tune
      # The variants to try. Each is a hash of environment variables.
      module Settings
        MOST_VARIANTS = 32

        module_function

        # Every combination of the values.
        def parse(tries)
          choices = tries.map { |text| values_of(text) }
          return [] if choices.empty?

          variants = choices.map(&:size).reduce(:*)
          raise UsageError, "--try gives over #{MOST_VARIANTS} variants" if variants > MOST_VARIANTS

          choices.first.product(*choices.drop(1)).map(&:to_h)
        end

        def values_of(text)
          name, values = text.b.match(/\A([A-Za-z_]\w*)=(.+)\z/mn)&.captures
          Options::Checks.refuse(:try, "like NAME=A,B", text) unless name
          values.split(",", -1).uniq.map { |value| [name, value].map { |part| part.force_encoding(text.encoding) } }
        end

        # From the recording of a first run.
        def choose(file, command)
          report = JSON.parse(Recording.new(file).report(+"", format: :json, limit: 1), symbolize_names: true)
          # Under ZJIT it is not off, but replaced: only one can be on.
          yjit = { "RUBY_YJIT_ENABLE" => "1" } if report[:yjit] == "off"
          variants = [yjit, heap(report[:live_objects]), *sizes(file), *for_threads(report, command)]
          variants.compact.reject { |variant| variant.all? { |name, value| ENV.fetch(name, nil) == value } }
        end

        # These matter only where threads contend.
        def for_threads(report, command)
          return [] unless report.dig(:gvl, :queue).to_f > 0.2

          [({ "MALLOC_ARENA_MAX" => "2" } if glibc_malloc?(command)),
           ({ "RUBY_THREAD_TIMESLICE" => "20" } unless RUBY_VERSION.start_with?("3.3."))]
        end

        # No other allocator has arenas by that name. Rails' Dockerfile preloads jemalloc.
        def glibc_malloc?(command)
          linked = [ENV.fetch("LD_PRELOAD", ""), *RbConfig::CONFIG.values_at("MAINLIBS", "LIBS").compact, *command]
          RUBY_PLATFORM.match?(/linux(?!-musl)/) && linked.none? { |text| text.b.match?(/(je|tc|mi)malloc/n) }
        end

        # Room for twice what was alive. Most objects take the two smallest sizes of slot.
        def heap(live)
          return unless live

          { "RUBY_GC_HEAP_0_INIT_SLOTS" => (2 * live).ceil(-4).to_s, "RUBY_GC_HEAP_1_INIT_SLOTS" => live.ceil(-4).to_s }
        end

        # The plan's choice or else the recorded setting, and the thread counts on either side of it.
        def sizes(file)
          plan = JSON.parse(Native.plan([file], {}, { format: "json" }, nil), symbolize_names: true)
          choice = plan[:recommended] || plan[:worth_trying]
          best = choice ? plan[:settings][choice] : plan[:recorded]
          [best[:threads], (best[:threads] + 1) / 2, 2 * best[:threads]].uniq.map do |threads|
            { "RAILS_MAX_THREADS" => threads.to_s, "WEB_CONCURRENCY" => (best[:workers] > 1 ? best[:workers] : 0).to_s }
          end
        rescue Error
          []
        end

        def typed(variant) = variant.map { |name, value| "#{name}=#{value.scrub.shellescape}" }
      end
    end
  end
end
