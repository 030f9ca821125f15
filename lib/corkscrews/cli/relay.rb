# frozen_string_literal: true

require "io/wait"

module Corkscrews
  module CLI
    # Brings each signal to the program exactly once. One sent to the foreground process alone is passed on. One
    # sent to the whole group, as a terminal does, reaches this process too, and the program has it,
    # unless it has left the group.
    class Relay
      # Ruby keeps some for itself, and the C library the first two real-time ones.
      UNTRAPPABLE = %w[EXIT KILL STOP SEGV BUS ILL FPE VTALRM CHLD PIPE].freeze
      SIGNALS = [*(Signal.list.values - Signal.list.values_at(*UNTRAPPABLE)).uniq, *34..64].freeze
      ENDING = Signal.list.values_at("HUP", "INT", "QUIT", "TERM").freeze

      class << self
        # One that is ignored, as under nohup, is passed on too: the program may trap it all the same.
        def trap_all
          ignored = SIGNALS.select { |signal| trap(signal) { yield signal } == "IGNORE" }
          @ignored ||= ignored
          nil
        end

        # A program that the block starts inherits the signals that this command was told to ignore.
        def as_started
          handlers = @ignored.to_h { |signal| [signal, trap(signal, "IGNORE")] }
          yield
        ensure
          handlers&.each { |signal, handler| trap(signal, handler) }
        end
      end

      def initialize(from_foreground, to_foreground)
        @from_foreground = from_foreground
        @to_foreground = to_foreground
        @foreground = Process.ppid
        @from_group = []
        @received = []
        Relay.trap_all { |signal| @from_group << signal }
      end

      # Waits at most `seconds` for a signal or for `alarm`, and passes the signal to `pid`.
      def pass_on(pid, seconds, alarm)
        return unless IO.select([@from_foreground, alarm], nil, nil, seconds)&.first&.include?(@from_foreground)

        signal = @from_foreground.gets&.to_i or return @abandoned = true
        @received |= [signal]
        Process.kill(signal, pid) unless take_from_group(signal) && Process.getpgid(pid) == Process.getpgrp
      rescue Errno::ESRCH, Errno::EPERM
        nil
      end

      # The shell watches the foreground process, so that has to stop and go on as the program does.
      def mirror(is_stopped)
        return if abandoned? || is_stopped == (@mirrors_stop == true)

        @mirrors_stop = is_stopped
        return Process.kill("STOP", @foreground) if is_stopped
        return unless Native.stopped?(@foreground)

        # This CONT is ours, and the program has had its own.
        @from_group << Signal.list["CONT"]
        Process.kill("CONT", @foreground)
      end

      def asked_to_end? = (@received + @from_group).intersect?(ENDING)

      def abandoned? = @abandoned == true

      def release_foreground(ending, staying: false)
        @to_foreground.puts("#{ending}#{" staying" if staying}") unless @to_foreground.closed?
        @to_foreground.close
      rescue Errno::EPIPE
        nil
      end

      private

      def take_from_group(signal) = @from_group.index(signal)&.then { |index| @from_group.delete_at(index) }
    end
  end
end
