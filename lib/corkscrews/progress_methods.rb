# frozen_string_literal: true

module Corkscrews
  # Makes the return of a named method a progress point, from whenever the program defines it. A
  # trace point on that method alone leaves its code, its backtraces and the JIT as they are.
  module ProgressMethods
    INSTANCE_METHOD = Module.instance_method(:instance_method)
    SINGLETON_CLASS = Kernel.instance_method(:singleton_class)

    # Looks again when a method is defined.
    module Definitions
      private

      def method_added(name)
        ProgressMethods.defined(name)
        super
      end

      def singleton_method_added(name)
        ProgressMethods.defined(name)
        super
      end
    end

    @wanted = {}
    @traces = {}

    class << self
      def watch(names)
        @wanted = names.to_h { |name| [name, name.partition(/[#.]/)] }
        # A method can also arrive by inheritance, which shows at the end of a class body.
        @bodies = TracePoint.new(:end) { (@wanted.keys - @traces.keys).each { |name| follow(name) } }
        @bodies.enable(target_thread: nil)
        Module.prepend(Definitions)
        names.each { |name| follow(name) }
      end

      def defined(method)
        return unless Ractor.current == Ractor.main

        @wanted.each { |name, parts| follow(name) if parts.last == method.name }
      end

      def release
        return if @wanted.empty?

        (@wanted.keys - @traces.keys).each { |name| Native.note("--progress-method #{name} was never defined.") }
        [@bodies, *@traces.values].compact.each(&:disable)
        @wanted = {}
        @traces = {}
      end

      # The class or module of that name. It never sets off an autoload, which would change the order
      # in which the program loads.
      def loaded(path)
        path.split("::").reject(&:empty?).reduce(Object) do |scope, name|
          break unless scope.const_defined?(name, false) && !scope.autoload?(name, false)

          scope.const_get(name, false).tap { |found| return nil unless Module === found } # rubocop:disable Style/CaseEquality
        end
      end

      private

      def follow(name)
        method = find(*@wanted[name]) or return
        @traces[name]&.disable
        @traces[name] = TracePoint.new(:return) { Corkscrews.progress(name) }
        @traces[name].enable(target: method, target_thread: nil)
      rescue ArgumentError
        Native.note("--progress-method #{name} is not written in Ruby. Name a Ruby method that calls it.")
      end

      def find(owner_name, separator, method)
        owner = loaded(owner_name) or return
        INSTANCE_METHOD.bind_call(separator == "." ? SINGLETON_CLASS.bind_call(owner) : owner, method)
      rescue NameError, TypeError
        nil
      end
    end
  end
end
