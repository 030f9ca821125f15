# frozen_string_literal: true

require_relative "attach/line"
require_relative "listening"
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
        @options = options(MODES[Options::Checks.choice(:mode, given.delete(:mode) || "sample", MODES.keys)], given)
        @lines = {}
      end

      def call
        %w[INT TERM HUP].each { |signal| trap(signal) { @is_cut_short = true } }
        connect
        CLI.say(JIT_WARNING) if @options.mode == :trace
        return 1 unless record

        Summary.show(@options) unless @quiet
        0
      end

      private

      # Paths in options are those of the process's own folder.
      def options(mode, given)
        command = File.binread("/proc/#{@pid}/cmdline").split("\0")
        given[:output] &&= Recording.absolute(given[:output])
        given[:replay_only] = true if mode == :causal && !given[:experiments]
        folder = "/proc/#{@pid}/cwd"
        Dir.chdir(File.directory?(folder) ? folder : ".") { Options.new(mode, command, **given) }
      rescue Errno::ENOENT
        raise Error, "there is no process #{@pid}"
      end

      def connect
        family.each { |pid| Line.to(pid)&.then { |line| @lines[pid] = line } }
        return unless @lines.empty?

        raise Error, "process #{@pid} is not listening: require \"corkscrews/listen\" in it, and attach from the " \
                     "same container"
      end

      def family = Listening.family(@pid).map(&:to_i)

      def record
        coordinator = Native::Coordinator.open(@options.to_h, @options.output, false)
        pusher = Pusher.for(coordinator, @options)
        @lines.each_value { |line| line.start(coordinator) }
        watch(coordinator, CLI.now + @duration)
        coordinator.end_run(false)
        @lines.each_value(&:hang_up).each_value { |line| line.await_end(FAREWELL) }
        coordinator.finish
      ensure
        coordinator&.finish
        pusher&.finish
      end

      def watch(coordinator, deadline)
        status_line = StatusLine.new(coordinator) unless @quiet
        until CLI.now >= deadline || over?(coordinator)
          sleep (deadline - CLI.now).clamp(0, LOOK_EVERY)
          status_line&.refresh
          (family - @lines.select { |_, line| line.open? }.keys).each { |pid| adopt(pid, coordinator) }
        end
      ensure
        status_line&.clear
      end

      def over?(coordinator) = @is_cut_short || (coordinator.alone? && @lines.values.none?(&:open?))

      # A new worker. One that a recorded process has forked is in the recording already, and says so.
      def adopt(pid, coordinator)
        line = Line.to(pid) or return
        line.start(coordinator)
        @lines[pid] = line
      rescue Error
        nil
      end
    end
  end
end
