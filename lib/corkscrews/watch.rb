# frozen_string_literal: true

module Corkscrews
  # Trace points that are switched off together. One on a single method leaves the program's methods,
  # ancestors and backtraces as they are, and the JIT at work on all other code.
  class Watch
    NAME = Module.instance_method(:name)
    INSTANCE_METHOD = Module.instance_method(:instance_method)
    CLASS = Kernel.instance_method(:class)

    class << self
      # The class or module of that name. It never sets off an autoload, which would change the order
      # in which the program loads.
      def loaded(path)
        path.split("::").reject(&:empty?).reduce(Object) do |scope, name|
          break unless scope.const_defined?(name, false) && !scope.autoload?(name, false)

          scope.const_get(name, false).tap { |found| return nil unless Module === found } # rubocop:disable Style/CaseEquality
        end
      end

      def method_in(owner, name)
        INSTANCE_METHOD.bind_call(owner, name)
      rescue NameError
        nil
      end

      def class_name(object) = NAME.bind_call(CLASS.bind_call(object))

      # The first argument of the method that the event is in.
      def argument(event)
        name = event.parameters.dig(0, 1)
        event.binding.local_variable_get(name) if name&.match?(/\A\w/)
      end
    end

    def initialize
      @points = {}
    end

    # Calls the block for these events, on every thread: of `target` alone, if one is given. False if
    # that is watched already, or is not written in Ruby.
    def on(*events, target: nil, key: events, &handler)
      key = [key, target && code_of(target)]
      return false if @points.key?(key) || (target && !key.last)

      (@points[key] = TracePoint.new(*events) { |event| guard(event, &handler) }).enable(target:, target_thread: nil)
      true
    rescue ArgumentError
      false
    end

    def release
      @points.each_value(&:disable).clear
    end

    private

    def code_of(target) = target.is_a?(RubyVM::InstructionSequence) ? target : RubyVM::InstructionSequence.of(target)

    # A framework that has changed its insides must not take the program down. An interrupt is no
    # such error, and goes on its way.
    def guard(event)
      yield event
    rescue NameError, TypeError => e
      raise unless e.backtrace_locations&.first&.path&.start_with?(__dir__)

      Native.note("A hook into a framework failed, so requests or jobs may be missing (#{e.class}).")
    end
  end
end
