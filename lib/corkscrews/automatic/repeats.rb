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
        definition = Definition.new(code, name)
        return if definition.effects?

        calls = Calls.new(id, @values) { definition.shared }
        @watch.on(:call, :return, target: code) do |event|
          next unless event.method_id == definition.method_name

          @watch.off(event, at_once: true) unless count(calls, event, event.self) { Calls.arguments(event) }
        end
      end

      def watch_partial(file, id) = @partials[file] = Calls.new(id, @values) { nil }

      # A partial's arguments are its locals, and every request has a view of its own.
      def watch_templates
        target = Watch.loaded("ActionView::Template")&.then { |kind| Watch.method_in(kind, :render) } or return
        @watch.on(:call, :return, target:) do |event|
          file = Watch.variable(event.self, :@identifier)
          calls = @partials[file] or next
          @partials.delete(file) unless count(calls, event, nil) { Watch.argument(event, :locals) }
        end
      end

      # Whether it is worth watching further. The block gives the arguments.
      def count(calls, event, receiver)
        event.event == :call ? calls.enter(receiver, yield) : calls.leave(receiver, event.return_value)
      end
    end
  end
end
