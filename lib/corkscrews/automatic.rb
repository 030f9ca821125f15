# frozen_string_literal: true

require_relative "automatic/frameworks"
require_relative "automatic/scheduler"

module Corkscrews
  # Hooks into the program's frameworks during a causal run, as each one is loaded. The hooks stay
  # after the run, and only pass their calls on.
  module Automatic
    NAME = Module.instance_method(:name)

    class << self
      def watch
        Scheduler.watch
        Frameworks::BY_CLASS.each_key { |name| hook(ProgressMethods.loaded(name)) }
        @bodies ||= TracePoint.new(:end) { |event| hook(event.self) }
        @bodies.enable(target_thread: nil)
      end

      def release = @bodies&.disable

      private

      # A module's body can be opened many times, and must have its method before it is wrapped.
      def hook(owner)
        wrapper = (Frameworks::BY_CLASS[NAME.bind_call(owner)] if owner) or return
        method = wrapper.instance_methods.first
        return unless !owner.frozen? && (owner.method_defined?(method) || owner.private_method_defined?(method))

        owner.prepend(wrapper)
      end
    end
  end
end
