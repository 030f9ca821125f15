# frozen_string_literal: true

require "socket"

module Corkscrews
  module CLI
    # `--load`: runs a command once the program listens.
    class Load
      # In seconds, for the program to listen.
      PATIENCE = 120
      LOCAL_PORT = /(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\]):(\d+|\$\{?PORT\b)/
      OWN_PORT = /\$\{?PORT\b/
      NEVER_RAN = "the program ended before it listened, so --load never ran"

      attr_reader :failure

      def initialize(command, coordinator, environment)
        @command = command
        @coordinator = coordinator
        @environment = environment
        @port = command.b[LOCAL_PORT, 1]&.then do |port|
          (port.start_with?("$") ? ENV.to_h.merge(environment)["PORT"] : port)
        end
        @deadline = Native.now + Float(ENV.fetch("CORKSCREWS_LISTEN_SECONDS", PATIENCE))
        @state = :awaiting
        coordinator.take_ports(true)
      end

      # True once it is over, and the program should be stopped.
      def poll(may_start: true)
        await_listening if awaiting?
        start if @state == :listening && may_start
        await_load if @state == :loading
        @state == :over
      end

      def awaiting? = @state == :awaiting

      # Once the program has ended.
      def finish
        @failure ||= NEVER_RAN if awaiting?
        Process.wait(@pid) if @state == :loading && Process.kill("KILL", -@pid)
      rescue Errno::ESRCH, Errno::EPERM
        nil
      end

      private

      def await_listening
        if ready?(@coordinator.take_ports(true))
          @coordinator.take_ports(false)
          @state = :listening
        elsif Native.now > @deadline
          end_with("the program never listened on #{@port ? "port #{@port}" : "a socket"}, so --load never ran")
        end
      end

      # Standard output stays the program's own.
      def start
        @pid = spawn(@environment, "/bin/sh", "-c", @command, in: File::NULL, out: :err, pgroup: true)
        @state = :loading
      end

      # A program may listen for a debugger or for metrics long before it serves. The port that the
      # load names may also be that of a proxy in front.
      def ready?(ports) = ports.any? && (@port.nil? || ports.include?(@port.to_i) || answers?)

      def answers?
        Socket.tcp("localhost", @port.to_i, connect_timeout: 1) { true }
      rescue SystemCallError, SocketError, IOError
        false
      end

      def await_load
        _, status = Process.wait2(@pid, Process::WNOHANG)
        return unless status

        end_with(("the load failed (#{status.to_s.sub(/\Apid \d+ /, "")}): #{@command}" unless status.success?))
      end

      def end_with(failure)
        @failure = failure
        @state = :over
      end
    end
  end
end
