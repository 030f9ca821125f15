# frozen_string_literal: true

require "rbconfig"
require_relative "progress_methods"

module Corkscrews
  # This process, as one that a recording profiles.
  module Host
    OWN = File.dirname(__dir__)

    class << self
      # Joins the recording whose shared memory is in `folder`. False if that has ended.
      def attach(folder)
        detach_at_exit
        wishes = Native.attach(folder, facts, Thread.list) or return false
        ProgressMethods.watch(wishes) unless wishes.empty?
        true
      end

      def detach
        ProgressMethods.release
        Native.detach
      end

      private

      # The monitor has to stop before the VM does. Handlers run newest first, so this one sees the
      # program's own, such as a test suite's.
      def detach_at_exit
        @detach_at_exit ||= at_exit do
          @detach_at_exit = nil
          detach
          Session.finish_at_exit
        end
      end

      def facts
        script = File.file?($PROGRAM_NAME) ? [File.dirname(File.realpath($PROGRAM_NAME))] : []
        { ruby: RUBY_VERSION, roots: script, libraries: libraries, own: ["#{OWN}/corkscrews", "#{OWN}/tacho"] }
      end

      def libraries
        gems = defined?(Gem) ? Gem.path.product(%w[gems bin]).map { |parts| File.join(parts) } : []
        folders = RbConfig::CONFIG.values_at("rubylibprefix", "sitedir", "vendordir", "bindir").compact + gems
        folders.select { |folder| File.directory?(folder) }.map { |folder| File.realpath(folder) }
      end
    end
  end
end
