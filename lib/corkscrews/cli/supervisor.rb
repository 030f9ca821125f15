# frozen_string_literal: true

require_relative "execution"
require_relative "status_line"
require_relative "summary"

module Corkscrews
  module CLI
    # Coordinates the recording of a command, over all of its runs.
    class Supervisor
      def initialize(options, relay, quiet:, summary: {})
        @options = options
        @relay = relay
        @quiet = quiet
        @summary = summary
      end

      # Returns the last run's exit status, or minus the signal that killed it.
      # A block gets the coordinator before the program starts, and takes the status line's place.
      def record(command, runs, load = nil, &)
        @load_command = load
        open_recording(&)
        ending = repeat(command, runs)
        follow_daemons(ending) if leaves_daemons?
        close_recording
        raise Error, @load.failure if @load&.failure && !@relay.asked_to_end?

        ending
      ensure
        @coordinator&.finish
      end

      private

      def open_recording
        @coordinator = Native::Coordinator.open(@options.to_h, @options.output, false)
        return yield @coordinator if block_given?

        @status_line = StatusLine.new(@coordinator) unless @quiet
      end

      def close_recording
        last = @coordinator.last_recording
        summarize(last) if @coordinator.finish && !@quiet
      end

      def repeat(command, runs)
        (1..runs).each do |number|
          ending = run_once(command) or return abandoned
          note_signal(-ending) if ending.negative?
          return ending if number == runs || ending.nonzero? || @relay.asked_to_end? || @load&.failure
        end
      end

      def run_once(command)
        @load = @load_command && Load.new(@load_command, @coordinator, {})
        execution = Execution.new(@coordinator, @load) { Program.new(command, @coordinator.request) }
        Program.wait_for([execution.program], @relay) { look_around(execution) }
        execution.finish(@relay.asked_to_end?)
        execution.ending
      ensure
        @status_line&.clear
      end

      def look_around(execution)
        @inode ||= inode if @coordinator.saved?
        execution.poll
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

      def leaves_daemons? = !(@relay.abandoned? || Execution.alone_soon?(@coordinator))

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
