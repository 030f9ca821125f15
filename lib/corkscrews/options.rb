# frozen_string_literal: true

require_relative "call_cost"
require_relative "options/checks"
require_relative "options/causal"
require_relative "options/periods"
require_relative "options/report"
require_relative "options/tool"

module Corkscrews
  # The options of one recording, checked, as the settings that the extension takes.
  class Options
    include Checks

    COMMON = %i[output warmup warmup_from duration scope source].freeze
    BY_MODE = {
      causal: %i[line wait method query template gc speedup targets progress progress_method max_slowdown
                 sample_period_ms replay_only explain schedule runs live],
      trace: %i[clock c_calls threads],
      sample: %i[sample_period_ms allocations every keep keep_mb budget push app],
      gc: %i[allocations],
      memory: %i[allocations collect holders]
    }.freeze
    ALLOCATIONS = { sample: 0, gc: 100, memory: 1000 }.freeze

    attr_reader :mode, :output, :periods

    # `command` is the program's command line, which says where its script is. `role` says how the
    # coordinator comes by the program.
    def initialize(mode, command = ["ruby", $PROGRAM_NAME], role = :within, **given)
      @role = role
      @mode = choice(:mode, mode, BY_MODE.keys).to_sym
      @command = command.map(&:to_s)
      @given = given.compact
      refuse_unknown(@given, COMMON + BY_MODE[@mode])
      @periods = Periods.of(@given)
      @given = @periods.defaults.merge(@given) if @periods
      @output = File.path(@given.fetch(:output, "profile.cork"))
      @settings = common.merge(particular)
    end

    def to_h = @settings

    def threads = Array(@given[:threads]).grep(Thread)

    private

    def common
      {
        kind: mode, role: @role, command_line: @command, directory: Dir.pwd, scope: scope,
        warmup: seconds(:warmup, @given[:warmup], 0..1e6), duration: seconds(:duration, @given[:duration], 0.001..1e6),
        warms_up_from_progress: warmup_from == "first-request",
        periods: periods&.to_h, push: periods&.push, omits_source: @given[:source] == false,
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
      when :memory
        { memory: { longest_gap: allocations(1), collects: @given.values_at(:collect, :holders).any?(true),
                    may_collect: @role != :attacher && @given[:collect] != false,
                    finds_holders: @given[:holders] == true } }
      else { allocations: allocations(0) }
      end
    end

    def allocations(least) = whole_number(:allocations, @given.fetch(:allocations, ALLOCATIONS[mode]), least..1_000_000)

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
      { roots: [Dir.pwd], tools: Tool.gems(@command),
        globs: Array(@given[:scope]).map { |glob| File.absolute_path(glob.to_s.b, directory) } }
    end
  end
end
