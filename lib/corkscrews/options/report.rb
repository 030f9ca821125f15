# frozen_string_literal: true

module Corkscrews
  class Options
    # The options of a report or a diff, checked, as the extension takes them.
    class Report
      include Checks

      FORMATS = %w[text brief json html callgrind firefox speedscope pprof folded coz].freeze
      FORMAT_OF_FILE = {
        /\.html?\z/ => "html", /speedscope(\.json)?\z/ => "speedscope", /firefox(\.json)?\z/ => "firefox",
        /\.json\z/ => "json", /\Acallgrind\.out|\.callgrind\z/ => "callgrind",
        /\.(pprof|pb)(\.gz)?\z/ => "pprof", /\.(folded|collapsed)\z/ => "folded", /\.coz\z/ => "coz"
      }.freeze
      CHOICES = {
        format: FORMATS, view: %w[flat callers tree source requests boot table detail],
        weight: %w[wall cpu allocations], sort: %w[self total], source: %w[none lines whole]
      }.freeze
      SWITCHES = %i[fold idle net color per_request].freeze
      QUESTIONS = %i[line wait method query template gc speedup].freeze
      KNOWN = [*CHOICES.keys, *SWITCHES, :limit, :width, :focus, :hide, :thread, :process, :tag, :state,
               :group_by, :request, :from, :to, *QUESTIONS].freeze

      # `destination` is a path, or what the report is written to.
      def initialize(given, destination)
        @given = defaults(destination).merge(given.compact)
        @given[:source] = "none" if @given[:source] == false
        refuse_unknown(@given, KNOWN)
      end

      def to_h
        options = @given.except(*QUESTIONS).to_h { |name, value| [name, checked(name, value)] }
        from, to = options.values_at(:from, :to)
        raise UsageError, "--from must not be after --to" if from && to && from > to

        asked = Causal.new(@given.slice(*QUESTIONS), [], checks_files: false)
        { directory: Dir.pwd, targets: asked.targets, speedups: asked.speedups, **options }
      end

      private

      def defaults(destination)
        if destination.is_a?(String)
          name = File.basename(destination).b.downcase
          return { format: FORMAT_OF_FILE.find { |pattern, _| pattern.match?(name) }&.last || "text" }
        end
        destination.respond_to?(:tty?) && destination.tty? ? terminal(destination) : {}
      end

      def terminal(io)
        require "io/console"
        columns = io.winsize.last
        { width: columns >= 20 ? columns : 80, color: ENV.fetch("NO_COLOR", "").empty? && ENV["TERM"] != "dumb" }
      end

      def checked(name, value)
        case name
        when *CHOICES.keys then choice(name, value, CHOICES[name])
        when *SWITCHES then value ? true : false
        when :limit, :width, :request then whole_number(name, value, 1..1_000_000_000)
        when :from, :to then seconds(name, value, 0..1e6)
        when :group_by then value.to_s
        else Array(value).map { |item| list_item(name, item) }
        end
      end

      def list_item(name, item)
        return whole_number(name, item, 0..(2**31)) if name == :process
        return choice(name, item, %w[running gc gvl lock wait native]) if name == :state
        return pattern(name, item) unless name == :tag

        pair = item.is_a?(Array) ? item.map(&:to_s) : item.to_s.b.split("=", 2)
        pair.size == 2 ? pair : refuse(:tag, "like KEY=VALUE", item)
      end
    end
  end
end
