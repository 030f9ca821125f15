# frozen_string_literal: true

module Corkscrews
  module Automatic
    module Drivers
      # The texts of prepared statements. PostgreSQL's go by a connection and a name, and the others are objects.
      module Prepared
        UNKNOWN = "(prepared before the recording)"
        MOST_NAMES = 2000

        @texts = ObjectSpace::WeakKeyMap.new

        class << self
          # After a call that has prepared one.
          def note(receiver, method, (first, second), result)
            return @texts[receiver] = { nil => second } if method == :initialize
            return @texts[result] = { nil => first } unless second

            names = @texts[receiver] ||= {}
            names.shift if names.size >= MOST_NAMES
            names[first] = second
          end

          def text(holder, name = nil) = @texts[holder]&.[](name) || UNKNOWN

          def clear = @texts.clear
        end
      end
    end
  end
end
