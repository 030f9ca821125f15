# frozen_string_literal: true

require_relative "runs"

module Corkscrews
  module CLI
    # `corkscrews compare`: runs two variants in pairs, in alternating order, so that drift cancels.
    class Compare
      FLAGS = { "--pairs N" => "how many times to run each variant (6)", **Runs::FLAGS }.freeze
      EXAMPLES = ["compare -- ruby old.rb -- ruby new.rb",
                  "compare --pairs 10 'ruby app.rb' 'BATCH=1 ruby app.rb'"].freeze

      def initialize(arguments)
        given, words = Flags.new("compare [options] -- OLD COMMAND... -- NEW COMMAND...", FLAGS,
                                 EXAMPLES).before_command(arguments)
        @variants = variants(words)
        @pairs = Options::Checks.whole_number(:pairs, given.fetch(:pairs, 6), 2..10_000)
        @runs = Runs.new(given.except(:pairs))
      end

      def call
        @runs.open do
          CLI.show(Native.compare(Array.new(@pairs) { |pair| run_pair(pair) }, @runs.format, @runs.output))
        rescue Interrupt
          raise Error, "interrupted"
        rescue Runs::Failure => e
          raise Error, "#{e.message}, so nothing is compared"
        end
      end

      private

      def variants(words)
        split = words.index("--")
        found = split ? [words.take(split), words.drop(split + 1)] : words.map { |line| ["/bin/sh", "-c", line] }
        return found if found.size == 2 && found.none?(&:empty?)

        raise UsageError, "name two commands, as in: corkscrews #{EXAMPLES.first}"
      end

      def run_pair(pair)
        @runs.say("pair #{pair + 1} of #{@pairs}")
        @variants.rotate(pair).map { |command| @runs.record(command) }.rotate(pair)
      end
    end
  end
end
