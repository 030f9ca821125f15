# frozen_string_literal: true

require_relative "attach/connection"
require_relative "record"

module Corkscrews
  module CLI
    # `corkscrews attach`: coordinates a recording of a running process and its workers.
    class Attach
      FLAGS = {
        **Record::BY_MODE.values.reduce(:merge).reject { |flag| flag.start_with?("--table") },
        "--allocations N" => "sample one allocation in N",
        **Record::COMMON.reject { |flag| flag.start_with?("--load", "--repeat", "--warmup") },
        "--mode MODE" => "sample (the default), run, trace, gc or memory",
        "--experiments" => "with --mode run, test changes live, which slows the program meanwhile",
        "--duration SECONDS" => "how long to record (30); Ctrl-C ends it sooner"
      }.freeze
      EXAMPLES = ["attach 4242", "attach --mode run --duration 60 -o slow.cork 4242"].freeze
      JIT_WARNING = "a trace throws away all JIT-compiled code, and the process runs without the JIT until it restarts"
      # In seconds.
      LOOK_EVERY = 0.25
      FAREWELL = 120

      def initialize(arguments)
        given, pids = Flags.new("attach [options] PID", FLAGS, EXAMPLES).anywhere(arguments)
        raise UsageError, "name one process by its id, as in: corkscrews attach 4242" unless pids in [/\A\d{1,9}\z/]

        @pid = pids.first.to_i
        @quiet = given.delete(:quiet)
        @duration = Options::Checks.number(:duration, given.delete(:duration) || 30, 0.001..1e6)
        @mode = MODES[Options::Checks.choice(:mode, given.delete(:mode) || "sample", MODES.keys)]
        @given = given
        options([])
        @connections = {}
        @left_out = {}
      end

      def call
        %w[INT TERM HUP].each { |signal| trap(signal) { @is_cut_short = true } }
        connect
        @options = options(@connections.values.first.command.to_s.split)
        CLI.say(JIT_WARNING) if @mode == :trace
        return 1 unless record

        Summary.show(@options, @last_recording) unless @quiet
        0
      end

      private

      # Paths in options are those of the process's own folder.
      def options(command)
        given = @given.except(:experiments)
        given[:output] = Recording.absolute(given[:output]) if given[:output]
        given[:replay_only] = true if @mode == :causal && !@given[:experiments]
        Dir.chdir(Native.directory_of(@pid) || ".") { Options.new(@mode, command, :attacher, **given) }
      end

      def connect
        raise Error, "there is no process #{@pid}" unless Native.running?(@pid)

        deadline = Native.now + Connection::PATIENCE
        Native.family(@pid).filter_map { |pid| Connection.to(pid) }.each do |connection|
          leaving_out(connection) { @connections[connection.pid] = connection.tap { _1.greet(deadline) } }
        end
        refuse_if_alone
      end

      # One worker that is stuck must not hide the others.
      def leaving_out(connection)
        yield
      rescue Error => e
        @connections.delete(connection.pid)
        @left_out[connection.pid] = e.message
      end

      def refuse_if_alone
        return if @connections.any?

        raise Error, @left_out.values.first || "process #{@pid} is not listening: require \"corkscrews/listen\" " \
                                               "in it, and attach from the same container"
      end

      def record
        coordinator = Native::Coordinator.open(@options.to_h, @options.output, false)
        start(coordinator)
        watch(coordinator, Native.now + @duration)
        coordinator.end_run(false)
        deadline = Native.now + FAREWELL
        @connections.each_value(&:hang_up).each_value { |connection| connection.await_end(deadline) }
        @last_recording = coordinator.last_recording
        coordinator.finish
      ensure
        coordinator&.finish
      end

      def start(coordinator)
        @connections.dup.each_value { |connection| leaving_out(connection) { connection.start(coordinator) } }
        refuse_if_alone
        @left_out.each_value do |reason|
          CLI.say("#{reason}; the others are recorded")
          coordinator.note("#{reason.sub(/\Ac/, "C")}. It is left out.")
        end
      end

      def watch(coordinator, deadline)
        status_line = StatusLine.new(coordinator) unless @quiet
        until Native.now >= deadline || over?(coordinator)
          sleep (deadline - Native.now).clamp(0, LOOK_EVERY)
          status_line&.refresh
          newcomers.each { |pid| adopt(pid, coordinator) }
        end
      ensure
        status_line&.clear
      end

      def newcomers = Native.family(@pid) - @left_out.keys - @connections.values.select(&:open?).map(&:pid)

      def over?(coordinator) = @is_cut_short || (coordinator.alone? && @connections.values.none?(&:open?))

      # A new worker. One that a recorded process has forked is in the recording already, and says so.
      def adopt(pid, coordinator)
        connection = Connection.to(pid) or return
        connection.greet(Native.now + 1)
        connection.start(coordinator)
        @connections[pid] = connection
      rescue Error
        nil
      end
    end
  end
end
