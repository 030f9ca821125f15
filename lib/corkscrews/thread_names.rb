# frozen_string_literal: true

require_relative "patch"

module Corkscrews
  # Admits threads to a trace by name, from the moment that they get one.
  module ThreadNames
    class << self
      # Returns the threads that match already.
      def watch(patterns)
        @patterns = patterns.map { |pattern| Regexp.new(pattern) }
        @patch = patch_naming unless patterns.empty?
        Thread.list.select { |thread| match?(thread) }
      end

      def release
        @patch&.undo
        @patch = nil
      end

      def match?(thread)
        name = thread.name || ("main" if thread == Thread.main) or return false
        @patterns.any? { |pattern| pattern.match?(name.dup.force_encoding(Encoding::UTF_8).scrub) }
      end

      private

      def patch_naming
        Patch.new(Thread, :name=) do |thread, &original|
          original.call.tap { Native.choose_thread(thread) if match?(thread) }
        end
      end
    end
  end
end
