# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Active Record's associations.
    module Associations
      # As `Issue#author`.
      def self.name(reflection)
        own = Watch.variable(reflection, :@delegate_reflection) || reflection
        "#{Watch::NAME.bind_call(Watch.variable(own, :@active_record))}##{Watch.variable(own, :@name)}"
      end
    end
  end
end
