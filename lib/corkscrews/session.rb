# frozen_string_literal: true

module Corkscrews
  # A recording that the profiled program itself coordinates.
  class Session
    # Never waited for, so that a trap handler can start a recording too.
    STARTING = Mutex.new

    class << self
      def around(options)
        raise ArgumentError, "no block given" unless block_given?

        session = start(options)
        begin
          yield
        ensure
          session.finish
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

      def stop
        session = current or raise Error, "Not currently recording"
        session.finish
        session.recording
      end

      def finish_at_exit = current&.finish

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
      @pid = Process.pid
      @path = Recording.absolute(options.output)
      @coordinator = Native::Coordinator.open(options.to_h, @path)
      Host.attach(@coordinator.invitation, options.threads)
      @coordinator.commit
      @started = true
    ensure
      (finish if @coordinator) unless @started
    end

    def open? = !@finished && @pid == Process.pid

    # A forked child only leaves the recording: the file is its parent's to complete.
    def finish
      return if @finished

      @finished = true
      begin
        Host.detach
      ensure
        @coordinator.finish
      end
    end

    def recording = Recording.new(@path)
  end
end
