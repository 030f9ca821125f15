# frozen_string_literal: true

require_relative "runs"
require_relative "tune/settings"

module Corkscrews
  module CLI
    # `corkscrews tune`: really runs a command under settings that no replay can predict.
    class Tune
      FLAGS = {
        "--try NAME=A,B" => "run with each of these values in the environment (repeats)",
        "--budget SECONDS" => "start no run that would end later than this (600)",
        "-f, --format FORMAT" => "text or json",
        **Runs::FLAGS
      }.freeze
      EXAMPLES = ["tune --load 'wrk -d10 http://127.0.0.1:3000/' -- bundle exec puma",
                  "tune --try RUBY_YJIT_ENABLE=1 --try MALLOC_ARENA_MAX=2,4 -- ruby import.rb"].freeze

      def initialize(arguments)
        given, @command = Flags.new("tune [options] -- COMMAND...", FLAGS, EXAMPLES).before_command(arguments)
        raise UsageError, "name a program to run, as in: corkscrews #{EXAMPLES.first}" if @command.empty?

        @asked = Settings.parse(given.fetch(:try, []))
        @budget = Options::Checks.number(:budget, given.fetch(:budget, 600), 1..1e6)
        @runs = Runs.new(given.except(:try, :budget), %w[text json])
      end

      def call
        @runs.open do
          @deadline = Native.now + @budget
          choices = first_look
          described = choices.map { |choice| { variables: choice.to_a, typed: Settings.typed(choice) } }
          text = @tuning.play({ choices: described }, @deadline - Native.now, @runs.format, @runs.output) do |places|
            measure({}.merge(*choices.values_at(*places)))
          end
          CLI.show(text)
        end
      end

      private

      # One run as it is, which shows what to try and how long the warm-up is. Returns the choices.
      def first_look
        @runs.say("a first run, as it is")
        @runs.record([variant({})], deadline: proc { @deadline }, schedule: true) do |((file, wall))|
          @tuning = Native::Tuning.open(file)
          @longest = (3 * wall) + 10
          @asked.empty? ? Settings.choose(file, @command) : @asked
        end
      end

      def variant(variables) = Runs::Variant.new("the command", @command, variables)

      # Returns its figures, or why it cannot win, or nil when it is interrupted.
      def measure(variables)
        @runs.say("trying #{variables.empty? ? "the command as it is" : Settings.typed(variables).join(" ")}")
        warming = @tuning.warmup&.then { |seconds| { warmup: seconds, warmup_from: "first-request" } }
        ending = [Native.now + @longest, @deadline + 1].min
        deadline = proc { ending }
        @runs.record([variant(variables)], deadline:, **warming.to_h) { |((file, wall))| @tuning.figures(file, wall) }
      rescue Error => e
        e.message
      rescue Interrupt
        nil
      end
    end
  end
end
