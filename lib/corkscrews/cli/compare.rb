# frozen_string_literal: true

require "tmpdir"

module Corkscrews
  module CLI
    # `corkscrews compare`: runs two variants in pairs, in alternating order, so that drift cancels.
    class Compare
      FLAGS = {
        "--pairs N" => "how many times to run each variant (6)",
        "--progress NAME" => "the progress point to show first",
        "--progress-method NAME" => "count each return of 'Owner#name' as progress (repeats)",
        "--warmup SECONDS" => "leave out the start of each run",
        "--duration SECONDS" => "count only this long; the program runs on",
        "-f, --format FORMAT" => "text or json",
        "-o, --output FILE" => "write the result here",
        "-q, --quiet" => "do not announce each run"
      }.freeze
      EXAMPLES = ["compare -- ruby old.rb -- ruby new.rb",
                  "compare --pairs 10 'ruby app.rb' 'BATCH=1 ruby app.rb'"].freeze

      def initialize(arguments)
        given, words = Flags.new("compare [options] -- OLD COMMAND... -- NEW COMMAND...", FLAGS,
                                 EXAMPLES).before_command(arguments)
        @variants = variants(words)
        @pairs = Options::Checks.whole_number(:pairs, given.fetch(:pairs, 6), 2..10_000)
        @quiet, @output = given.values_at(:quiet, :output)
        @report = Options::Report.new(given.slice(:format), @output || $stdout).to_h
        Options::Checks.choice(:format, @report.fetch(:format, "text"), %w[text json])
        @recording = given.except(:pairs, :quiet, :format, :output).merge(experiments: false, schedule: false)
        Options.new(:causal, **@recording)
      end

      def call
        check_output if @output
        Front.run do |relay|
          Dir.mktmpdir("corkscrews") do |folder|
            CLI.show(Native.compare(Array.new(@pairs) { |pair| run_pair(pair, folder, relay) }, @report, @output))
          end
        end
      end

      private

      # So that a bad path shows before the runs, and not after them.
      def check_output
        place = File.exist?(@output) ? @output : File.dirname(@output)
        return if File.writable?(place) && !File.directory?(@output)

        raise Error, "cannot write #{@output}: #{File.exist?(place) ? "it is no writable file" : "there is no such folder"}"
      end

      def variants(words)
        split = words.index("--")
        found = split ? [words.take(split), words.drop(split + 1)] : words.map { |line| ["/bin/sh", "-c", line] }
        return found if found.size == 2 && found.none?(&:empty?)

        raise UsageError, "name two commands, as in: corkscrews #{EXAMPLES.first}"
      end

      def run_pair(pair, folder, relay)
        CLI.say("pair #{pair + 1} of #{@pairs}") unless @quiet
        files = %w[old new].map { |side| File.join(folder, "#{side}-#{pair + 1}.cork") }
        @variants.zip(files).rotate(pair).each do |command, file|
          options = Options.new(:causal, command, **@recording, output: file)
          ending = Supervisor.new(options, relay, quiet: true, within: true).record(command, 1)
          raise Error, "interrupted" if relay.asked_to_end? || relay.abandoned?
          raise Error, "#{command.join(" ")} failed (status #{ending}), so nothing is compared" unless ending.zero?
        end
        files
      end
    end
  end
end
