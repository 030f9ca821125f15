# frozen_string_literal: true

require_relative "load"
require_relative "program"
require_relative "termination"

module Corkscrews
  module CLI
    # One recorded run of a command, with its load, until it ends or is stopped.
    class Execution
      # In seconds: for a program to stop after its load, and when it is no longer wanted.
      TIME_TO_STOP = 30
      TIME_TO_GIVE_UP = 2
      # Processes that outlive the command by more than this many seconds are taken for daemons.
      GRACE = 0.5

      attr_reader :program, :load

      def self.alone_soon?(coordinator) = (0..GRACE).step(0.005).any? { coordinator.alone? || !sleep(0.005) }

      # The block starts the Program.
      def initialize(coordinator, load)
        @coordinator = coordinator
        @load = load
        coordinator.begin_run
        @program = yield
        coordinator.program = @program.pid
      end

      # One that is still going at `deadline` is stopped.
      def poll(may_load: true, deadline: nil)
        return if @program.status

        @is_overdue ||= deadline && !@termination && Native.now > deadline
        stop if @is_overdue
        stop(TIME_TO_STOP) if @load&.poll(may_start: may_load)
        @termination&.poll
      end

      def stop(grace = TIME_TO_GIVE_UP)
        return if @termination || @program.status

        @termination = Termination.new(@program.pid, @coordinator.pids, grace)
      end

      # The exit status, or minus the signal that killed it. nil while it runs.
      def ending
        status = @program.status
        @termination&.explains?(status) ? 0 : status && (status.exitstatus || -status.termsig)
      end

      # What is wrong with it so far, to follow its name.
      def failure
        return "ran for too long, and was stopped" if @is_overdue
        return "failed (status #{ending})" if ending&.nonzero?
        return unless @load

        (@load.failure || (Load::NEVER_RAN if ending && @load.awaiting?))&.then { |text| "failed: #{text}" }
      end

      def finish(was_interrupted)
        @coordinator.end_run(@program.status&.exited? == true && !@load && !@termination && !was_interrupted)
        [@load, @termination].compact.each(&:finish)
      end
    end
  end
end
