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
        is_first = STARTING.try_lock
        raise Error, "Already recording" if !is_first || current || Native.recording?

        @current = new(options)
      ensure
        let_others_start if is_first
      end

      def stop
        session = current or raise Error, "Not currently recording"
        session.finish
        session.recording
      end

      def finish_at_exit = current&.finish

      private

      # A method of its own, which a trace that has just begun knows to leave out.
      def let_others_start = STARTING.unlock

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
