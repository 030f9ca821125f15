# frozen_string_literal: true

module Corkscrews
  # Admits threads to a trace by name, from the moment that they get one.
  module ThreadNames
    # Sees each name as it is given.
    module Naming
      def name=(name)
        super
        Native.choose_thread(self) if Ractor.current == Ractor.main && ThreadNames.match?(self)
      end
    end

    class << self
      # Returns the threads that match already.
      def watch(patterns)
        @patterns = patterns.map { |pattern| Regexp.new(pattern) }
        Thread.prepend(Naming) unless patterns.empty?
        Thread.list.select { |thread| match?(thread) }
      end

      def match?(thread)
        name = thread.name || ("main" if thread == Thread.main) or return false
        @patterns.any? { |pattern| pattern.match?(name.dup.force_encoding(Encoding::UTF_8).scrub) }
      end
    end
  end
end
