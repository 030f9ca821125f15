# frozen_string_literal: true

require_relative "watch"

module Corkscrews
  # Makes the return of a named method a progress point, from whenever the program defines it.
  module ProgressMethods
    SINGLETON_CLASS = Kernel.instance_method(:singleton_class)

    @wanted = {}

    class << self
      def watch(names)
        @wanted = names.to_h { |name| [name, name.partition(/[#.]/)] }
        @followed = {}
        @watch ||= Watch.new
        follow_defined
        # A method can arrive by `define_method` or inheritance, which shows at the end of a class body,
        # and by a `def` outside any body, which shows when its file is compiled.
        @watch.on(:end) { follow_defined }
        @watch.on(:script_compiled) { |event| await_definitions(event.instruction_sequence) }
      end

      def release
        return if @wanted.empty?

        (@wanted.keys - @followed.keys).each do |name|
          reason = "is not written in Ruby. Name a Ruby method that calls it" if find(*@wanted[name])
          Native.note("--progress-method #{name} #{reason || "was never defined"}.")
        end
        @watch.release
        @wanted = {}
      end

      private

      def follow_defined
        @wanted.each do |name, parts|
          target = find(*parts) or next
          @followed[name] = true if @watch.on(:return, target:, key: name) { Corkscrews.progress(name) }
        end
      end

      # By its first call a method is defined, and its owner is known.
      def await_definitions(code)
        if @wanted.each_value.any? { |_, _, method| method == code.label }
          is_seen = false
          @watch.on(:call, target: code) { is_seen ||= follow_defined }
        end
        code.each_child { |child| await_definitions(child) }
      end

      def find(owner_name, separator, method)
        owner = Watch.loaded(owner_name) or return
        Watch.method_in(separator == "." ? SINGLETON_CLASS.bind_call(owner) : owner, method)
      rescue NameError
        nil
      end
    end
  end
end
