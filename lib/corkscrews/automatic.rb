# frozen_string_literal: true

%w[admission drivers examples explainer helpers jobs links preloads queries repeats requests scheduler sections
   templates units].each { |name| require_relative "automatic/#{name}" }
require_relative "route"
require_relative "watch"

module Corkscrews
  # Follows the program's frameworks during a recording, as each one is loaded. It patches nothing.
  module Automatic
    class << self
      # Tells what an earlier recording left open, and so never saw the end of, from this one's own.
      attr_reader :round

      # A recording that `may_be_whole` can be replayed from its start to its end.
      def watch(mode, may_be_whole:, stays_on:, explains:)
        release
        @watch ||= Watch.new
        @watchers = watchers(mode, stays_on)
        Queries.explainer = (Explainer.new if explains)
        Scheduler.watch(@watch) if %w[causal sample].include?(mode)
        Links.watch_queues(@watch) if may_be_whole
        @watchers.each_key { |name| hook(name, Watch.loaded(name)) }
        return watch_classes unless Watch.jitted?

        # Watching those makes YJIT compile everything again, so it waits until the program loads more code.
        @watch.on(:script_compiled) do |event|
          watch_classes if event.eval_script.nil? || event.instruction_sequence.path == "-e"
        end
      end

      def after(method, &) = method && @watch.on(:return, target: method, &)

      # From a job, whenever the coordinator has changed what is to be watched for fixes. Watching
      # discards JIT code, which a run that is being replayed cannot afford.
      def follow_watch_list
        is_replayed, methods = Native.watch_list
        return finish if methods.nil? || (is_replayed && Watch.jitted?)

        (@fixes ||= [Repeats.new, Preloads.new]).each { |watcher| watcher.follow(methods) }
      end

      # Ends the search for fixes, while the recording can still hear of it.
      def finish
        @fixes&.each(&:finish)
        @fixes = nil
      end

      def release
        finish
        @watch&.release
        Queries.release
        Drivers.release
        @round = Object.new
        Admission.reset
      end

      private

      # A module's body can be opened many times, and must have its method before that is watched.
      def watch_classes = @watch.on(:end) { |event| hook(Native.name_of(event.self), event.self) }

      # By the name of each class or module, those that want to hear of it.
      def watchers(mode, stays_on)
        all = [Requests, Jobs, Examples]
        all += [Queries, Drivers, Sections, Templates, Helpers] if %w[causal sample].include?(mode)
        all << Links if mode == "causal"
        by_name = all.flat_map { |watcher| watcher.names.product([watcher]) }.group_by(&:first)
        # Naming each load of an association costs a Rails app more than all of its samples do.
        stays_on ? by_name.except(Sections::ASSOCIATION) : by_name
      end

      def hook(name, owner) = owner && @watchers[name]&.each { |_, watcher| watcher.watch(@watch, name, owner) }
    end
  end
end
