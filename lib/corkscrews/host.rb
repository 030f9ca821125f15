# frozen_string_literal: true

require "rbconfig"
require_relative "automatic"
require_relative "options/tool"
require_relative "progress_methods"
require_relative "thread_names"

module Corkscrews
  # This process, as one that a recording profiles.
  module Host
    OWN = %w[corkscrews tacho].map { |name| File.join(File.dirname(__dir__), name) }.freeze
    MN_WARNING = "With M:N threads, CRuby does not announce every wait, so waits may be incomplete. " \
                 "Unset RUBY_MN_THREADS to be sure."

    class << self
      # Joins the recording that sent `request`. A trace is of `threads` alone, if it chooses any.
      # The profiler `began` to load at that reading of the monotonic clock.
      def attach(request, threads = [], began: nil)
        finish_last
        Native.set_up_for(request) => { mode:, progress_methods:, thread_names:, **wanted }
        threads += ThreadNames.watch(thread_names)
        Automatic.watch(mode, **wanted)
        # Any call from here on would show in a trace.
        return Native.attach(request, facts(began), Thread.list, threads) if mode == "trace"

        Native.attach(request, facts(began), Thread.list, threads) ? watch(progress_methods) : Automatic.release
      end

      # Reports leave out the threads of this name, and Puma does not warn of one that is fork_safe.
      def own_thread
        thread = Thread.new do
          Thread.current.name = "corkscrews"
          # It inherits its maker's mask, and must be killable at exit.
          Thread.handle_interrupt(Object => :immediate) { yield } # rubocop:disable Style/ExplicitBlockArgument
        rescue SystemExit, SignalException
          raise
        rescue Exception => e # rubocop:disable Lint/RescueException
          # With `abort_on_exception` it would reach the program.
          Native.warn("stopped listening for attach after #{e.class}")
        end
        thread.tap { thread.thread_variable_set(:fork_safe, true) }
      end

      def detach
        ProgressMethods.release
        Automatic.finish
        note_jit if Native.sampling?
        Native.detach(Thread.list)
      ensure
        Automatic.release
        ThreadNames.release
      end

      def note_jit
        return Native.note_yjit("replaced by ZJIT") if defined?(RubyVM::ZJIT) && RubyVM::ZJIT.enabled?
        return Native.note_yjit("not built") unless defined?(RubyVM::YJIT)

        Native.note_yjit(RubyVM::YJIT.enabled? ? "on" : "off")
      end

      private

      def watch(progress_methods)
        Native.note(MN_WARNING) if ENV["RUBY_MN_THREADS"].to_i.positive?
        ProgressMethods.watch(progress_methods) unless progress_methods.empty?
        note_jit
        Automatic.follow_watch_list
        # Rails turns it on late in its boot.
        return if Watch.jitted?

        Automatic.after(defined?(RubyVM::YJIT) && RubyVM::YJIT.method(:enable)) do
          [note_jit, Automatic.follow_watch_list]
        end
      end

      # The monitor has to stop before the VM does. A finalizer runs after every `at_exit`, so those
      # are recorded, a test suite's among them, and may stop the recording themselves.
      def finish_last
        @finish_last ||= Object.new.tap do |anchor|
          ObjectSpace.define_finalizer(anchor, proc { finish })
          at_exit { before_exit }
        end
      end

      def finish = Session.finish_at_exit || detach

      # Threads are killed before any finalizer runs.
      def before_exit
        Native.name_threads(Thread.list) if Native.sampling?
        Native.before_exit
      end

      def facts(began)
        script = File.file?($PROGRAM_NAME) ? [File.dirname(File.realpath($PROGRAM_NAME))] : []
        # A shell script or a Makefile may have started it.
        tools = script.empty? ? [] : Options::Tool.gems([$PROGRAM_NAME])
        { ruby: RUBY_VERSION, began:, roots: script, libraries:, tools:, own: OWN }
      end

      def libraries
        gems = defined?(Gem) ? Gem.path.product(%w[gems bin]).map { |parts| File.join(parts) } : []
        folders = RbConfig::CONFIG.values_at("rubylibprefix", "sitedir", "vendordir", "bindir").compact + gems
        folders.select { |folder| File.directory?(folder) }.map { |folder| File.realpath(folder) }
      end
    end
  end
end
