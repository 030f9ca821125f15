# frozen_string_literal: true

module Corkscrews
  module CLI
    # Stops a program and all that it has started: by asking first, and then by force.
    class Termination
      # In seconds. A shell may pass no signal on, so after this its children are asked too.
      HEAD_START = 1

      # `recorded` are the ids of Ruby processes that may have left the family. `grace` is in seconds.
      def initialize(program, recorded, grace)
        @program = program
        @others = (Native.family(program) | recorded) - [program]
        @is_recorded = recorded.include?(program)
        @grace = grace
        @began = Native.now
        signal("TERM", program)
      end

      def poll
        ask_others if !@is_recorded && Native.now > @began + HEAD_START
        return if @is_forced || Native.now < @began + @grace

        @is_forced = true
        CLI.say("the program had not stopped #{@grace} s after it was asked to, so it was killed")
        [*Native.family(@program), *@others].each { |pid| signal("KILL", pid) }
      end

      # Once the program itself has ended.
      def finish
        ask_others
        (poll || sleep(0.02)) while !@is_forced && @others.any? { |pid| Native.running?(pid) }
      end

      # Whether the program ended by one of these signals, or says that its child did.
      def explains?(status)
        signals = Signal.list.values_at("TERM", *("KILL" if @is_forced))
        signals.include?(status&.termsig) || signals.include?(status&.exitstatus&.-(128))
      end

      private

      # A server stops its own workers, so only those at the top are asked.
      def ask_others
        return if @has_asked

        @has_asked = true
        living = @others.select { |pid| Native.running?(pid) }
        (living - living.flat_map { |pid| Native.family(pid).drop(1) }).each { |pid| signal("TERM", pid) }
      end

      def signal(name, pid)
        Process.kill(name, pid)
      rescue Errno::ESRCH, Errno::EPERM
        nil
      end
    end
  end
end
