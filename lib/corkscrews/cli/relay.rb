# frozen_string_literal: true

require "io/wait"

module Corkscrews
  module CLI
    # Brings each signal to the program exactly once. One sent to the front alone is passed on. One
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

        def stopped?(pid)
          File.binread("/proc/#{pid}/stat").rpartition(") ").last.start_with?("T")
        rescue SystemCallError
          false
        end

        # A program that the block starts inherits the signals that this command was told to ignore.
        def as_started
          handlers = @ignored.to_h { |signal| [signal, trap(signal, "IGNORE")] }
          yield
        ensure
          handlers&.each { |signal, handler| trap(signal, handler) }
        end
      end

      def initialize(from_front, to_front)
        @from_front = from_front
        @to_front = to_front
        @front = Process.ppid
        @from_group = []
        @received = []
        Relay.trap_all { |signal| @from_group << signal }
      end

      # Waits at most `seconds` for a signal, and passes it to `pid`.
      def pass_on(pid, seconds)
        return unless @from_front.wait_readable(seconds)

        signal = @from_front.gets&.to_i or return @abandoned = true
        @received |= [signal]
        Process.kill(signal, pid) unless take_from_group(signal) && Process.getpgid(pid) == Process.getpgrp
      rescue Errno::ESRCH, Errno::EPERM
        nil
      end

      # The shell watches the front, so that has to stop and go on as the program does.
      def mirror(is_stopped)
        return if abandoned? || is_stopped == (@mirrors_stop == true)

        @mirrors_stop = is_stopped
        return Process.kill("STOP", @front) if is_stopped
        return unless Relay.stopped?(@front)

        # This CONT is ours, and the program has had its own.
        @from_group << Signal.list["CONT"]
        Process.kill("CONT", @front)
      end

      def asked_to_end? = (@received + @from_group).intersect?(ENDING)

      def abandoned? = @abandoned == true

      def release_front(ending, staying: false)
        @to_front.puts("#{ending}#{" staying" if staying}") unless @to_front.closed?
        @to_front.close
      rescue Errno::EPIPE
        nil
      end

      private

      def take_from_group(signal) = @from_group.index(signal)&.then { |index| @from_group.delete_at(index) }
    end
  end
end
