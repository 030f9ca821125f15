# frozen_string_literal: true

require_relative "automatic/admission"
require_relative "automatic/queries"
require_relative "automatic/scheduler"
require_relative "automatic/units"
require_relative "watch"

module Corkscrews
  # Follows the program's frameworks during a recording, as each one is loaded. It patches nothing.
  module Automatic
    class << self
      # Tells what an earlier recording left open, and so never saw the end of, from this one's own.
      attr_reader :round

      def watch(mode)
        release
        @watch ||= Watch.new
        @takes_samples = %w[causal sample].include?(mode)
        Scheduler.watch(@watch) if @takes_samples
        [*Units::METHODS.keys, Queries::NOTIFIER].each { |name| hook(name, Watch.loaded(name)) }
        return watch_classes unless Watch.jitted?

        # Watching those makes YJIT compile everything again, so it waits until the program loads more code.
        @watch.on(:script_compiled) do |event|
          watch_classes if event.eval_script.nil? || event.instruction_sequence.path == "-e"
        end
      end

      def release
        @watch&.release
        Queries.release
        @round = Object.new
        Admission.reset
      end

      private

      # A module's body can be opened many times, and must have its method before that is watched.
      def watch_classes = @watch.on(:end) { |event| hook(Watch::NAME.bind_call(event.self), event.self) }

      def hook(name, owner)
        return unless owner

        Units.watch(@watch, name, owner) if Units::METHODS.key?(name)
        Queries.watch if @takes_samples && name == Queries::NOTIFIER
      end
    end
  end
end
