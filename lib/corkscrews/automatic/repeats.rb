# frozen_string_literal: true

require_relative "repeats/calls"
require_relative "repeats/definition"

module Corkscrews
  module Automatic
    # Watches the methods and partials on the coordinator's list, for calls that repeat an earlier one.
    class Repeats
      # Their `hash` is in C, and calls nothing else.
      VALUES = %w[BigDecimal Date DateTime Time Regexp].freeze

      def initialize
        @watch = Watch.new
        @listed = 0
        @awaited = {}
        @partials = {}
      end

      # Each is a name, a file and a line. The list only grows.
      def follow(methods)
        @values = value_classes
        methods.each_with_index.drop(@listed).each do |(name, file, line), id|
          file.end_with?(name) ? watch_partial(file, id) : watch_method(name, file, line, id)
        end
        @listed = methods.size
        @watch.on(:end) { watch_templates } if @partials.any? && !watch_templates && !Watch.jitted?
        @watch.on(:script_compiled) { |event| compiled(event.instruction_sequence) } if @awaited.any?
      end

      def finish = @watch.stop

      private

      def value_classes
        VALUES.filter_map { |name| Watch.loaded(name) }.reject { |kind| Watch.method_in(kind, :hash).source_location }
      end

      def watch_method(name, file, line, id)
        code = Definition.find(name, file, line)
        code ? watch_code(code, name, id) : (@awaited[file] ||= []) << [name, line, id]
      end

      def compiled(script)
        @awaited.delete(script.absolute_path)&.each do |name, line, id|
          Definition.within(script, name, line)&.then { |code| watch_code(code, name, id) }
        end
      end

      def watch_code(code, name, id)
        label = code.label.to_sym
        names = nil
        calls = Calls.new(id, @values) { Definition.new(code, name) }
        @watch.on(:call, :return, target: code) do |event|
          next unless event.method_id == label

          goes_on = count(calls, event, event.self) { arguments(event, names ||= parameters(event)) }
          @watch.off(event, at_once: true) unless goes_on
        end
      end

      # False if one of them has no name.
      def parameters(event)
        names = event.parameters.map { |_, name| name }
        names.all? { |name| name&.match?(/\A[[:alpha:]_]/) } && names
      end

      def arguments(event, names)
        return unless names

        scope = event.binding unless names.empty?
        [names, names.map { |name| scope.local_variable_get(name) }]
      end

      def watch_partial(file, id) = @partials[file] = Calls.new(id, @values)

      # A partial's arguments are its locals, and every request has a view of its own.
      def watch_templates
        target = Watch.loaded("ActionView::Template")&.then { |kind| Watch.method_in(kind, :render) } or return
        @watch.on(:call, :return, target:) do |event|
          file = Native.variable(event.self, :@identifier)
          calls = @partials[file] or next
          @partials.delete(file) unless count(calls, event, nil) { locals(event) }
        end
      end

      def locals(event)
        given = Watch.argument(event, :locals)
        [given.keys, given.values] if Hash === given # rubocop:disable Style/CaseEquality
      end

      # Whether it is worth watching further. The block gives the arguments' names and values, if it can.
      def count(calls, event, receiver)
        now = Native.own_time
        return calls.leave(receiver, event.return_value, now) if event.event == :return
        return true unless Native.counts_calls?

        names, values = yield
        names && calls.enter(receiver, names, values, now)
      end
    end
  end
end
