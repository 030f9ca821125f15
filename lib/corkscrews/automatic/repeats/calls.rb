# frozen_string_literal: true

module Corkscrews
  module Automatic
    class Repeats
      # The calls of one method that have yet to return. The extension takes their fingerprints.
      class Calls
        # The block gives the method's Definition. Reading that is dear, so it waits for a call that repeats another.
        def initialize(id, values, &read)
          @id = id
          @values = values
          @read = read
          @open = {}.compare_by_identity
        end

        # Both return whether the method is worth watching further. `hooked` is when the hook began.
        def enter(receiver, names, arguments, hooked)
          call, is_repeat = Native.begin_call(@id, names, receiver, arguments, @values)
          state = is_repeat && state_of(receiver, arguments)
          return false if state.nil?

          (@open[Fiber.current] ||= []) << [call, arguments, state, hooked, Native.own_time]
        end

        def leave(receiver, result, ended)
          open = @open[Fiber.current] or return true
          call, arguments, state, hooked, began = open.pop
          @open.delete(Fiber.current) if open.empty?
          has_changed = state && state != state_of(receiver, arguments)
          inputs = @definition&.variables&.map { |name| Native.variable(receiver, name) }
          Native.end_call(@id, call, receiver, result, @values, [has_changed, inputs], [hooked, began, ended])
        end

        private

        # Nil for a method with effects.
        def state_of(receiver, arguments)
          shared = @read ? (@definition ||= @read.call).shared : []
          shared && Native.state_of(receiver, arguments, shared)
        end
      end
    end
  end
end
