# frozen_string_literal: true

require_relative "options/checks"
require_relative "options/causal"

module Corkscrews
  # The options of one recording, checked, as the settings that the extension takes.
  class Options
    include Checks

    COMMON = %i[output warmup duration scope].freeze
    BY_MODE = {
      causal: %i[line wait method gc speedup targets progress progress_method max_slowdown sample_period_ms]
    }.freeze

    attr_reader :mode, :output

    # `command` is the program's command line, which says where its script is.
    def initialize(mode, command = [$PROGRAM_NAME, *ARGV], **given)
      @mode = mode
      @command = command.map(&:to_s)
      @given = given.compact
      refuse_unknown
      @output = File.path(@given.fetch(:output, "profile.cork"))
      @settings = common.merge(particular)
    end

    def to_h = @settings

    private

    def refuse_unknown
      known = COMMON + BY_MODE.fetch(choice(:mode, mode, BY_MODE.keys).to_sym)
      unknown = (@given.keys - known).first
      raise UsageError, "unknown option #{unknown}: use #{known.join(", ")}" if unknown
    end

    def common
      {
        kind: mode, command: @command.join(" "), directory: Dir.pwd,
        warmup: nanoseconds(:warmup, 0..1e6), duration: nanoseconds(:duration, 0.001..1e6),
        sample_period: nanoseconds(:sample_period_ms, 0.05..1000, unit: 1e6) || 1_000_000,
        scope: scope
      }
    end

    def particular
      causal = Causal.new(@given, @command)
      { causal: causal.to_h, scope: scope.merge(files: causal.files) }
    end

    def scope
      directory = Dir.pwd.b.gsub(/[*?\[\]{}!\\]/) { |special| "\\#{special}" }
      { roots: [Dir.pwd], globs: Array(@given[:scope]).map { |glob| File.absolute_path(glob.to_s.b, directory) } }
    end

    def nanoseconds(name, range, unit: 1e9)
      (number(name, @given[name], range) * unit).round if @given.key?(name)
    end
  end
end
