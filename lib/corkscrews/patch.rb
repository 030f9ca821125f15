# frozen_string_literal: true

module Corkscrews
  # Wraps a method written in C, which has no hook and which no trace point can single out. The
  # wrapper takes the method's own place and visibility: a prepended one would loop for ever once the
  # program wrapped it in turn with `alias_method`.
  class Patch
    @active = {}
    @names = {}

    class << self
      # Returns a private name for the original, which is the same whenever that is wrapped again.
      def register(method, around)
        (@names[method] ||= :"corkscrews_original_#{@names.size}").tap { |name| @active[name] = around }
      end

      def forget(original) = @active.delete(original)

      # Only the main Ractor is recorded.
      def call(original, receiver, arguments, &)
        around = @active[original] if Ractor.current == Ractor.main
        around ? around.call(receiver, arguments, &) : yield
      end
    end

    # The block gets the receiver, the arguments, and a block of its own that makes the original call.
    def initialize(owner, name, &around)
      @owner = owner
      @name = name
      @method = own_method
      wrap(Patch.register(@method, around)) if @method && !owner.frozen?
    end

    # Where the program has wrapped it meanwhile, the wrapper stays, and only passes its calls on.
    # The original keeps its private name: a thread may be inside the wrapper, or an alias may lead to it.
    def undo
      Patch.forget(@original)
      return unless @wrapper && own_method == @wrapper && !@owner.frozen?

      redefine { @owner.define_method(@name, @method) }
    end

    private

    # It is written with `def`, because other Ractors cannot call a method that a block defines.
    def wrap(original)
      @original = original
      @owner.define_method(original, @method) unless @owner.private_method_defined?(original, false)
      @owner.__send__(:private, original)
      redefine { @owner.module_eval(<<~RUBY, __FILE__, __LINE__ + 1) }
        # ruby2_keywords def exec(*arguments, &block)
        #   ::Corkscrews::Patch.call(:original, self, arguments) { original(*arguments, &block) }
        # end
        ruby2_keywords def #{@name}(*arguments, &block)
          ::Corkscrews::Patch.call(:#{original}, self, arguments) { #{original}(*arguments, &block) }
        end
      RUBY
      @wrapper = own_method
    end

    def redefine
      visibility = %i[private protected].find { @owner.public_send(:"#{_1}_method_defined?", @name, false) }
      # Ruby does not warn of replacing a method that has been defined as itself. An alias would find a prepended one.
      @owner.define_method(@name, own_method)
      yield
      @owner.__send__(visibility, @name) if visibility
    end

    def own_method
      method = @owner.instance_method(@name)
      method = method.super_method until method.nil? || method.owner == @owner
      method
    rescue NameError
      nil
    end
  end
end
