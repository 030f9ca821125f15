# frozen_string_literal: true

module Corkscrews
  # Trace points that are switched off together. One on a single method leaves the program's methods,
  # ancestors and backtraces as they are, and the JIT free to compile all other code.
  class Watch
    INSTANCE_METHOD = Module.instance_method(:instance_method)
    DEFINED, AUTOLOAD, CONSTANT = %i[const_defined? autoload? const_get].map { |name| Module.instance_method(name) }
    CLASS = Kernel.instance_method(:class)
    ID = BasicObject.instance_method(:__id__)

    class << self
      # The constant of that name. It never sets off an autoload, which would change the order in which
      # the program loads.
      def constant(path)
        path.split("::").reject(&:empty?).reduce(Object) do |scope, name|
          break unless module?(scope) && DEFINED.bind_call(scope, name, false)
          break if AUTOLOAD.bind_call(scope, name, false)

          CONSTANT.bind_call(scope, name, false)
        end
      end

      # The class or module of that name.
      def loaded(path) = [constant(path)].find { |found| module?(found) }

      def module?(object) = Module === object # rubocop:disable Style/CaseEquality

      def method_in(owner, name)
        INSTANCE_METHOD.bind_call(owner, name)
      rescue NameError
        nil
      end

      def jitted? = %i[YJIT ZJIT].any? { |jit| RubyVM.const_defined?(jit, false) && RubyVM.const_get(jit).enabled? }

      # Unlike a reference, it keeps nothing alive.
      def id(object) = ID.bind_call(object)

      # Those variables of the method that the event is in. One that it lacks is nil.
      def locals(event, *names)
        scope = event.binding
        names.map { |name| scope.local_variable_get(name) if scope.local_variable_defined?(name) }
      end

      # The first argument of the method that the event is in, unless it has one called `preferred`.
      def argument(event, preferred = nil)
        name = (event.parameters.rassoc(preferred) || event.parameters.first)&.at(1)
        event.binding.local_variable_get(name) if name&.match?(/\A\w/)
      end
    end

    def initialize
      @points = {}
      # By the trace point itself, since hashing its key would take most of an event's time.
      @handlers = {}.compare_by_identity
    end

    # Calls the block for these events, on every thread: of `target` alone, if one is given. False if
    # that is watched already, or is not written in Ruby.
    def on(*events, target: nil, key: events, &handler)
      key = [key, target && code_of(target)]
      return false if @handlers.key?(@points[key]) || (target && !key.last)

      point = @points[key] ||= TracePoint.new(*events) { |event| guard(event) }
      @handlers[point] = handler
      point.enable(target:, target_thread: nil) unless point.enabled?
      true
    rescue ArgumentError
      false
    end

    # The same, for a method that the owner may not have.
    def on_method(owner, name, *events, &) = Watch.method_in(owner, name)&.then { |target| on(*events, target:, &) }

    # Of the trace point whose event this is. Switching it off again would cost JIT code.
    def off(event, at_once: !Watch.jitted?)
      @handlers.delete(event)
      @points.delete(@points.key(event))&.disable if at_once
    end

    # For good, under a JIT too.
    def stop
      @handlers.clear
      @points.each_value(&:disable).clear
    end

    # Enabling one on a method makes YJIT throw all of its code away, and it never gets that memory back.
    # So under YJIT those stay, doing nothing, for the next recording.
    def release
      @handlers.clear
      @points.keys.reject { |_, code| code && Watch.jitted? }.each { |key| @points.delete(key).disable }
    end

    private

    def code_of(target) = target.is_a?(RubyVM::InstructionSequence) ? target : RubyVM::InstructionSequence.of(target)

    # A framework that has changed its insides must not take the program down. An interrupt is no
    # such error, and goes on its way.
    def guard(event)
      @handlers[event]&.call(event)
    rescue NameError, TypeError, ArgumentError, EncodingError, FrozenError, RangeError => e
      raise unless e.backtrace_locations&.first(2)&.any? { |place| place.path&.start_with?(__dir__) }

      Native.note("A hook into a framework failed, so requests or jobs may be missing (#{e.class}).")
    end
  end
end
