# frozen_string_literal: true

require_relative "call_cost"
require_relative "options/checks"
require_relative "options/causal"
require_relative "options/report"

module Corkscrews
  # The options of one recording, checked, as the settings that the extension takes.
  class Options
    include Checks

    COMMON = %i[output warmup warmup_from duration scope].freeze
    BY_MODE = {
      causal: %i[line wait method query template gc speedup targets progress progress_method max_slowdown
                 sample_period_ms experiments replay_only schedule],
      trace: %i[clock c_calls threads],
      sample: %i[sample_period_ms allocations],
      gc: %i[allocations]
    }.freeze

    attr_reader :mode, :output

    # `command` is the program's command line, which says where its script is.
    def initialize(mode, command = [$PROGRAM_NAME, *ARGV], **given)
      @mode = choice(:mode, mode, BY_MODE.keys).to_sym
      @command = command.map(&:to_s)
      @given = given.compact
      refuse_unknown(@given, COMMON + BY_MODE[@mode])
      @output = File.path(@given.fetch(:output, "profile.cork"))
      @settings = common.merge(particular)
    end

    def to_h = @settings

    def threads = Array(@given[:threads]).grep(Thread)

    private

    def common
      {
        kind: mode, command: @command.map(&:b).join(" "), directory: Dir.pwd, scope: scope,
        warmup: seconds(:warmup, @given[:warmup], 0..1e6), duration: seconds(:duration, @given[:duration], 0.001..1e6),
        warms_up_from_progress: warmup_from == "first-request",
        sample_period: (number(:sample_period_ms, @given.fetch(:sample_period_ms, 1), 0.05..1000) * 1e6).round
      }
    end

    def warmup_from = choice(:warmup_from, @given.fetch(:warmup_from, "start"), %w[start first-request])

    def particular
      case mode
      when :causal
        causal = Causal.new(@given, @command)
        { causal: causal.to_h, scope: scope.merge(files: causal.files) }
      when :trace then { trace: trace }
      else { allocations: whole_number(:allocations, @given.fetch(:allocations, mode == :gc ? 100 : 0), 0..1_000_000) }
      end
    end

    def trace
      clock = choice(:clock, @given.fetch(:clock, :wall), %i[wall process thread])
      names = Array(@given[:threads]).grep_v(Thread).map { |name| pattern(:threads, name) }
      {
        clock: clock, c_calls: @given[:c_calls] ? true : false, chosen_threads: @given.key?(:threads),
        thread_names: names, call_cost: CallCost.of(clock)
      }
    end

    def scope
      directory = Dir.pwd.b.gsub(/[*?\[\]{}!\\]/) { |special| "\\#{special}" }
      { roots: [Dir.pwd], globs: Array(@given[:scope]).map { |glob| File.absolute_path(glob.to_s.b, directory) } }
    end
  end
end
