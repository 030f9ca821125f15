# frozen_string_literal: true

module Corkscrews
  module Automatic
    class Repeats
      # What a method's instructions say of its effects, and those of the methods that it calls on itself.
      class Definition
        EFFECTS = %i[setglobal setclassvariable invokeblock getblockparam getblockparamproxy].freeze
        OUTPUT = %i[puts print p pp printf putc warn system spawn syswrite write info debug error publish instrument
                    perform_later perform_async deliver_later deliver_now].freeze
        FARTHEST = 2
        SINGLETON_CLASS = Kernel.instance_method(:singleton_class)

        # The instance variables that it reads.
        attr_reader :variables

        class << self
          # Another method of that name may have been put in front of it.
          def find(name, file, line)
            method = named(name)
            method = method.super_method until method.nil? || written_at?(method, file, line)
            method && RubyVM::InstructionSequence.of(method)
          end

          def within(code, name, line)
            return code if code.first_lineno == line && code.label == name[/[^#.]+\z/]

            code.enum_for(:each_child).lazy.filter_map { |child| within(child, name, line) }.first
          end

          def named(name)
            owner_name, separator, method = name.rpartition(/[#.]/)
            owner = Watch.loaded(owner_name) or return
            Watch.method_in(separator == "." ? SINGLETON_CLASS.bind_call(owner) : owner, method)
          rescue NameError
            nil
          end

          private

          def written_at?(method, file, line)
            code = RubyVM::InstructionSequence.of(method)
            code&.absolute_path == file && code.first_lineno == line
          end
        end

        def initialize(code, name)
          @prefix = name[/\A.*[#.]/]
          @constants = []
          @globals = []
          @variables = []
          @seen = [code.label.to_sym]
          @has_effects = false
          read(code.to_a, 0)
        end

        # The values of the constants and globals that it names, as they are now. Nil if it has effects.
        def shared
          return if @has_effects

          @shared ||= @constants.uniq.filter_map { |path| constant(path) }
          @globals.empty? ? @shared : [*@shared, *@globals.map { |name| Native.global(name) }]
        end

        private

        def read(code, distance)
          code.last.grep(Array).each do |instruction, *operands|
            note(instruction, operands.first, distance)
            operands.grep(Array).each do |block|
              read(block, distance) if block.first == "YARVInstructionSequence/SimpleDataFormat"
            end
          end
        end

        def note(instruction, operand, distance)
          @has_effects ||= EFFECTS.include?(instruction) && (distance.zero? || instruction.start_with?("set"))
          @constants << operand if instruction == :opt_getconstant_path
          @globals |= [operand] if instruction == :getglobal
          @variables |= [operand] if instruction == :getinstancevariable
          follow(operand[:mid], distance) if operand.is_a?(Hash) && operand.key?(:orig_argc)
        end

        def follow(name, distance)
          @has_effects ||= OUTPUT.include?(name)
          return if distance >= FARTHEST || name.nil? || @seen.include?(name)

          @seen << name
          code = Definition.named("#{@prefix}#{name}")&.then { |method| RubyVM::InstructionSequence.of(method) }
          read(code.to_a, distance + 1) if code && Native.application_file?(code.absolute_path)
        end

        def constant(path)
          scopes = @prefix.chop.split("::")
          scopes.size.downto(0).lazy.filter_map do |count|
            Watch.constant([*scopes.first(count), *path].join("::"))
          end.first
        end
      end
    end
  end
end
