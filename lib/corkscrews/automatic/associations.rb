# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Active Record's associations.
    module Associations
      # As `Issue#author`.
      def self.name(reflection)
        own = Native.variable(reflection, :@delegate_reflection) || reflection
        "#{Native.name_of(Native.variable(own, :@active_record))}##{Native.variable(own, :@name)}"
      end
    end
  end
end
