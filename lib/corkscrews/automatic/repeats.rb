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
        @values = VALUES.filter_map do |name|
                    Watch.loaded(name)
                  end.reject { |kind| Watch.method_in(kind, :hash).source_location }
        methods.each_with_index.drop(@listed).each do |(name, file, line), id|
          file.end_with?(name) ? watch_partial(file, id) : watch_method(name, file, line, id)
        end
        @listed = methods.size
        @watch.on(:end) { watch_templates } if @partials.any? && !watch_templates && !Watch.jitted?
        @watch.on(:script_compiled) { |event| compiled(event.instruction_sequence) } if @awaited.any?
      end

      def finish = @watch.stop

      private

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

          goes_on = if event.event == :call
                      calls.enter(event.self,
                                  Calls.arguments(event))
                    else
                      calls.leave(event.self,
                                  event.return_value)
                    end
          @watch.off(event, at_once: true) unless goes_on
        end
      end

      def watch_partial(file, id) = @partials[file] = Calls.new(id, @values) { nil }

      # A partial's arguments are its locals, and every request has a view of its own.
      def watch_templates
        target = Watch.loaded("ActionView::Template")&.then { |kind| Watch.method_in(kind, :render) } or return
        @watch.on(:call, :return, target:) do |event|
          file = Watch.variable(event.self, :@identifier)
          calls = @partials[file] or next
          goes_on = if event.event == :call
                      calls.enter(nil,
                                  Watch.argument(event,
                                                 :locals))
                    else
                      calls.leave(nil, event.return_value)
                    end
          @partials.delete(file) unless goes_on
        end
      end
    end
  end
end
