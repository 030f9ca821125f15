# frozen_string_literal: true

module Corkscrews
  module Automatic
    class Repeats
      # The calls of one method that have yet to return. The extension takes their fingerprints.
      class Calls
        # By name. Nil if one of them has none.
        def self.arguments(event)
          names = event.parameters.map { |_, name| name }
          return unless names.all? { |name| name&.match?(/\A[[:alpha:]_]/) }

          scope = event.binding unless names.empty?
          names.to_h { |name| [name, scope.local_variable_get(name)] }
        end

        # The block gives the constants and globals that a call might change.
        def initialize(id, values, &shared)
          @id = id
          @values = values
          @shared = shared
          @open = {}.compare_by_identity
        end

        # Both return whether the method is worth watching further.
        def enter(receiver, arguments)
          return false unless Hash === arguments # rubocop:disable Style/CaseEquality

          given = arguments.values
          call = Native.begin_call(@id, arguments.keys, receiver, given, @shared.call, @values)
          call && ((@open[Fiber.current] ||= []) << [call, given])
        end

        def leave(receiver, result)
          call, given = @open[Fiber.current]&.pop
          @open.delete(Fiber.current) if @open[Fiber.current] && @open[Fiber.current].empty?
          call.nil? || Native.end_call(@id, call, receiver, given, @shared.call, @values, result)
        end
      end
    end
  end
end
