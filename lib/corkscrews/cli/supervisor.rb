# frozen_string_literal: true

require_relative "load"
require_relative "program"
require_relative "status_line"
require_relative "summary"
require_relative "termination"

module Corkscrews
  module CLI
    # Coordinates the recording of a command, over all of its runs.
    class Supervisor
      # Processes that outlive the command by more than this many seconds are taken for daemons.
      GRACE = 0.5
      # In seconds: for a program to stop after its load, and after its deadline.
      TIME_TO_STOP = 30
      TIME_TO_STOP_OVERDUE = 2

      # `within` says that the command goes on afterwards, so that it cannot follow a daemon.
      def initialize(options, relay, quiet:, within: false, summary: {})
        @options = options
        @relay = relay
        @quiet = quiet
        @within = within
        @summary = summary
      end

      # Returns the last run's exit status, or minus the signal that killed it. A run that is still
      # going at `deadline` is stopped.
      # A block gets the coordinator before the program starts, and takes the status line's place.
      def record(command, runs, load = nil, deadline: nil, &)
        @load_command = load
        @deadline = deadline
        open_recording(&)
        ending = repeat(command, runs)
        follow_daemons(ending) if leaves_daemons?
        last = @coordinator.last_recording
        summarize(last) if @coordinator.finish && !@quiet
        raise Error, @load.failure if @load&.failure && !@relay.asked_to_end?

        ending
      ensure
        @coordinator&.finish
      end

      def overdue? = @is_overdue == true

      private

      def open_recording
        @coordinator = Native::Coordinator.open(@options.to_h, @options.output, false)
        return yield @coordinator if block_given?

        @status_line = StatusLine.new(@coordinator) unless @quiet
      end

      def repeat(command, runs)
        (1..runs).each do |number|
          ending = run_once(command) or return abandoned
          note_signal(-ending) if ending.negative?
          return ending if number == runs || ending.nonzero? || @relay.asked_to_end? || @load&.failure
        end
      end

      def run_once(command)
        @coordinator.begin_run
        @load = @load_command && Load.new(@load_command, @coordinator, {})
        @termination = nil
        program = Program.new(command, @coordinator.request)
        @coordinator.program = program.pid
        status = program.wait(@relay) { look_around(program) }
        @coordinator.end_run(status&.exited? == true && !@load && !@termination && !@relay.asked_to_end?)
        [@load, @termination].compact.each(&:finish)
        @termination&.explains?(status) ? 0 : status && (status.exitstatus || -status.termsig)
      ensure
        @status_line&.clear
      end

      def look_around(program)
        @inode ||= inode if @coordinator.saved?
        @is_overdue ||= @deadline && @termination.nil? && Native.now > @deadline
        grace = (TIME_TO_STOP_OVERDUE if @is_overdue) || (TIME_TO_STOP if @load&.poll)
        @termination ||= Termination.new(program.pid, @coordinator.pids, grace) if grace
        @termination&.poll
        @status_line&.refresh
      end

      # A server that is asked to stop may clean up, and then die of the same signal.
      def note_signal(number)
        name = Signal.signame(number)
        return if %w[INT TERM].include?(name)

        @coordinator.note("The program was killed by #{name ? "SIG#{name}" : "signal #{number}"}.")
      end

      def abandoned
        @coordinator.note("The corkscrews command was killed. The program ran on unprofiled.")
        @quiet = true
        1
      end

      def leaves_daemons? = !(@relay.abandoned? || alone_within?(GRACE) || @within)

      def alone_within?(seconds) = (0..seconds).step(0.005).any? { @coordinator.alone? || !sleep(0.005) }

      def follow_daemons(ending)
        CLI.say("the program runs on in the background, and so does #{@options.output}") unless @quiet
        @quiet = true
        @coordinator.resume_run
        Process.setsid
        [$stdin, $stdout, $stderr].each { |stream| stream.reopen(File::NULL) }
        @relay.release_foreground(ending, staying: true)
        sleep 0.05 until @coordinator.alone? || !@coordinator.standing("")
      end

      def inode = (File.stat(@options.output).ino if File.file?(@options.output))

      def summarize(last_recording)
        return CLI.say("#{@options.output} has been replaced or removed during the run") if @inode && inode != @inode

        Summary.show(@options, last_recording, @summary)
      end
    end
  end
end
