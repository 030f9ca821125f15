# frozen_string_literal: true

require "tmpdir"
require_relative "supervisor"

module Corkscrews
  module CLI
    # Real runs of variants of a command, with no experiments: what `compare` and `tune` share.
    class Runs
      FLAGS = {
        "--load COMMAND" => "start this once the program listens, and stop the program when it ends",
        "--progress NAME" => "the progress point to go by",
        "--progress-method NAME" => "count each return of 'Owner#name' as progress (repeats)",
        "--warmup SECONDS" => "leave out the start of each run",
        "--warmup-from WHEN" => "count the warm-up from the start or the first-request",
        "--duration SECONDS" => "count only this long; the program runs on",
        "-f, --format FORMAT" => "text or json",
        "-o, --output FILE" => "write the result here",
        "-q, --quiet" => "do not announce each run"
      }.freeze

      # A run that did not end well.
      class Failure < Error; end

      attr_reader :format, :output

      # So that a mistake shows before the runs, and not after them.
      def initialize(given)
        @load, @quiet, @output = given.values_at(:load, :quiet, :output)
        @format = Options::Report.new(given.slice(:format), @output || $stdout).to_h
        Options::Checks.choice(:format, @format.fetch(:format, "text"), %w[text json])
        @recording = { replay_only: true, schedule: false, **given.except(:load, :quiet, :format, :output) }
        Options.new(:causal, **@recording)
        check_output if @output
      end

      # The block may call `record`, and returns an exit status.
      def open
        Foreground.run do |relay|
          Dir.mktmpdir("corkscrews") do |folder|
            @relay = relay
            @files = (1..).lazy.map { |number| File.join(folder, "#{number}.cork") }
            yield
          end
        end
      end

      # Returns the recording's path. `defaults` are options that the user's own override.
      def record(command, deadline: nil, **defaults)
        given = { **defaults, **@recording, **defaults.slice(:schedule), output: @files.next }
        options = Options.new(:causal, command, :launcher, **given)
        supervisor = Supervisor.new(options, @relay, quiet: true, within: true)
        ending = supervisor.record(command, 1, @load, deadline:)
        raise Interrupt if interrupted?
        raise Failure, "it ran for too long, and was stopped" if supervisor.overdue?
        raise Failure, "#{command.join(" ")} failed (status #{ending})" unless ending.zero?

        options.output
      end

      def interrupted? = @relay.asked_to_end? || @relay.abandoned?

      def say(message) = (CLI.say(message) unless @quiet)

      private

      def check_output
        place = File.exist?(@output) ? @output : File.dirname(@output)
        return if File.writable?(place) && !File.directory?(@output)

        raise Error, "cannot write #{@output}: #{File.exist?(place) ? "no writable file" : "no such folder"}"
      end
    end
  end
end
