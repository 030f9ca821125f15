# frozen_string_literal: true

require_relative "listening"

module Corkscrews
  module CLI
    # `--load`: runs a command once the program listens, and stops the program when that has ended.
    class Load
      # In seconds: for the program to listen, and then to stop.
      PATIENCE = 120
      GRACE = 30
      LOOK_EVERY = 0.1

      attr_reader :failure

      def initialize(command, program)
        @command = command
        @program = program
        @deadline = CLI.now + Float(ENV.fetch("CORKSCREWS_LISTEN_SECONDS", PATIENCE))
        @next_look = CLI.now
        @state = :awaiting
      end

      def poll
        case @state
        when :awaiting then await_listening
        when :loading then await_load
        else signal("KILL", @program) if CLI.now > @deadline
        end
      end

      # Takes the program's status, and says whether it ended as this asked it to.
      def finish(status)
        @failure ||= "the program ended before it listened, so --load never ran" if @state == :awaiting
        Process.wait(@pid) if @state == :loading && signal("KILL", -@pid)
        @state == :stopping && status&.termsig == Signal.list["TERM"]
      end

      private

      def await_listening
        return if CLI.now < @next_look
        return stop("the program never listened on a socket, so --load never ran") if CLI.now > @deadline

        @next_look = CLI.now + LOOK_EVERY
        return unless Listening.within?(@program)

        # Standard output stays the program's own.
        @pid = spawn("/bin/sh", "-c", @command, in: File::NULL, out: :err, pgroup: true)
        @state = :loading
      end

      def await_load
        _, status = Process.wait2(@pid, Process::WNOHANG)
        stop(("the load failed (#{status.to_s.sub(/\Apid \d+ /, "")}): #{@command}" unless status.success?)) if status
      end

      def stop(failure)
        @failure = failure
        @state = :stopping
        @deadline = CLI.now + GRACE
        signal("TERM", @program)
      end

      def signal(name, pid)
        Process.kill(name, pid)
      rescue Errno::ESRCH, Errno::EPERM
        nil
      end
    end
  end
end
