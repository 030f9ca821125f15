# frozen_string_literal: true

require "io/wait"

module Corkscrews
  module CLI
    # Brings each signal to the program exactly once. One sent to the front alone is passed on. One
    # sent to the whole group, as a terminal does, reaches this process too, and the program has it,
    # unless it has left the group.
    class Relay
      SIGNALS = %w[HUP INT QUIT TERM USR1 USR2 ALRM PROF ABRT PWR IO URG XCPU WINCH TSTP TTIN TTOU CONT].freeze
      STOPPING = %w[TSTP TTIN TTOU].freeze
      ENDING = %w[HUP INT QUIT TERM].freeze

      # An ignored signal stays ignored, as under nohup, so that the program inherits that.
      def self.trap_all
        SIGNALS.each { |signal| trap(signal, "IGNORE") if trap(signal) { yield signal } == "IGNORE" }
      end

      def initialize(from_front, to_front)
        @from_front = from_front
        @to_front = to_front
        @front = Process.ppid
        @from_group = []
        @received = []
        Relay.trap_all { |signal| @from_group |= [signal] }
      end

      # Waits at most `seconds` for a signal, and passes it to `pid`.
      def pass_on(pid, seconds)
        return unless @from_front.wait_readable(seconds)

        signal = @from_front.gets(chomp: true) or return @abandoned = true
        @received = (@received - (signal == "CONT" ? STOPPING : [])) | [signal]
        Process.kill(signal, pid) unless @from_group.delete(signal) && Process.getpgid(pid) == Process.getpgrp
      rescue Errno::ESRCH, Errno::EPERM
        nil
      end

      # The shell watches the front, so that has to stop when a signal has stopped the program.
      def mirror_stop
        return unless @received.intersect?(STOPPING)

        @received -= STOPPING
        Process.kill("STOP", @front)
      end

      def asked_to_end? = (@received + @from_group).intersect?(ENDING)

      def abandoned? = @abandoned == true

      def release_front(ending, staying: false)
        @to_front.puts("#{ending}#{" staying" if staying}") unless @to_front.closed?
        @to_front.close
      rescue Errno::EPIPE
        nil
      end
    end
  end
end
