# frozen_string_literal: true

require_relative "patch"

module Corkscrews
  # A recording that the profiled program itself coordinates.
  class Session
    # Never waited for, so that a trap handler can start a recording too.
    STARTING = Mutex.new

    DEPARTURES = [[Kernel, :exec], [Kernel.singleton_class, :exec], [Process.singleton_class, :exec],
                  [Process.singleton_class, :daemon]].freeze

    class << self
      def around(options)
        raise ArgumentError, "no block given" unless block_given?

        session = start(options)
        begin
          yield
        ensure
          session.finish(is_whole: true)
        end
        session.recording
      end

      def start(options)
        is_first = claim_start
        raise Error, "Already recording" if !is_first || current || Native.recording?

        @current = new(options)
      ensure
        @starting_in = nil if is_first
      end

      # A forked child is being recorded too, and may leave.
      def stop
        session = current || (@current if Native.recording?) or raise Error, "Not currently recording"
        session.finish
        session.recording
      end

      def finish_at_exit = current&.finish(is_whole: true)

      private

      # The lock is not kept until the start is over, because its release would show in a trace.
      def claim_start
        return false unless STARTING.try_lock

        begin
          is_free = @starting_in != Process.pid
          @starting_in = Process.pid
          is_free
        ensure
          STARTING.unlock
        end
      end

      def current = (@current if @current&.open?)
    end

    def initialize(options)
      @options = options
      @path = Recording.absolute(options.output)
      @patches = patch_departures
      begin_part(continues: false)
      @started = true
    ensure
      finish unless @started
    end

    def open? = !@finished && @pid == Process.pid

    # A forked child only leaves the recording: the file is its parent's to complete.
    def finish(is_whole: false)
      return if @finished

      @finished = true
      begin
        end_part(is_whole && @pid == Process.pid)
      ensure
        @patches&.each(&:undo)
      end
    end

    def recording = (Recording.new(@path) if @options.periods.nil? || @options.periods.saves?)

    private

    def begin_part(continues:)
      @pid = Process.pid
      @coordinator = Native::Coordinator.open(@options.to_h, @path, continues)
      @coordinator.program = @pid
      Host.attach(@coordinator.request, @options.threads)
    end

    def end_part(is_whole)
      Host.detach if @coordinator
      @coordinator.end_run(true) if is_whole && @coordinator && !@has_departed
    ensure
      @coordinator&.finish
    end

    # These end the thread that writes the file, and Ruby has no hook for them.
    def patch_departures
      DEPARTURES.map { |owner, name| Patch.new(owner, name) { |_, &original| around_departure(&original) } }
    end

    # The block returns in a daemon, or when an `exec` has failed.
    def around_departure
      return yield unless open?

      begin
        @has_departed = true
        end_part(false)
        yield
      ensure
        continue
      end
    end

    def continue
      begin_part(continues: true)
    rescue Error => e
      Native.warn("stopped recording, and kept what was saved: #{e.message}")
    end
  end
end
