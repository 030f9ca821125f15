# frozen_string_literal: true

require_relative "compare/base"
require_relative "compare/terms"
require_relative "runs"

module Corkscrews
  module CLI
    # `corkscrews compare`: runs two variants in pairs, in alternating order or together, so that drift cancels.
    class Compare
      FLAGS = {
        "--base REF" => "compare this git commit with the working tree, by one command",
        "--together" => "run both at once on one core, each with its own $PORT and $TMPDIR, and go by CPU time",
        "--threshold PERCENT" => "exit 1 if the time has surely grown by more. As NAME=PERCENT, of " \
                                 "#{Terms::MEASURES.join(", ")} (repeats)",
        "--budget SECONDS" => "run pairs until the answer is clear, or for this long (60, or 300 with --load)",
        "--pairs N" => "or run exactly this many",
        "-f, --format FORMAT" => "text, json or markdown",
        **Runs::FLAGS
      }.freeze
      EXAMPLES = ["compare -- ruby old.rb -- ruby new.rb",
                  "compare --pairs 10 'ruby app.rb' 'BATCH=1 ruby app.rb'",
                  "compare --base main --together --threshold 2 -- bundle exec rake test",
                  "compare --base main --together --load 'wrk -d10 http://127.0.0.1:$PORT/' -- bundle exec puma"].freeze
      USAGE = "compare [options] -- OLD COMMAND... -- NEW COMMAND...\n       " \
              "corkscrews compare [options] --base REF -- COMMAND..."
      # Sampling is CPU time of the program's, and many runs make up for a coarser picture.
      SAMPLE_PERIOD_MS = 2
      HUNG_FROM = 20
      NOT_PINNED = "This system cannot hold a process to one core, so the variants ran at once on any. " \
                   "They meet less alike a machine that way, and intervals are wider."

      def initialize(arguments)
        given, words = Flags.new(USAGE, FLAGS, EXAMPLES).before_command(arguments)
        @commands = given[:base] ? [one_command(words)] * 2 : two_commands(words)
        @terms = Terms.of(given)
        @budget = @terms[:budget] / 1e9
        @runs = Runs.new(given.except(*Terms::OPTIONS), %w[text json markdown])
        @base = given[:base] && Base.new(given[:base])
      end

      def call
        @runs.open do
          @began = Native.now
          @comparison = Native::Comparison.open({ **@terms, base: @base&.name })
          @pairs = 0
          run_pairs(variants)
          deliver
        rescue Interrupt
          deliver(is_interrupted: true) if @pairs > 1
          raise Error, "interrupted"
        end
      end

      private

      def shell(line) = ["/bin/sh", "-c", line]

      def one_command(words)
        raise UsageError, "name a command, as in: corkscrews #{EXAMPLES[2]}" if words.empty?

        words.one? && words.first.b.match?(/\s/n) && !File.exist?(words.first) ? shell(words.first) : words
      end

      def two_commands(words)
        split = words.index("--")
        found = split ? [words.take(split), words.drop(split + 1)] : words.map { |line| shell(line) }
        return found if found.size == 2 && found.none?(&:empty?)

        raise UsageError, "name two commands, as in: corkscrews #{EXAMPLES.first}"
      end

      def variants
        old, new = %w[old new].zip(@commands).map { |age, words| Runs::Variant.new("the #{age} variant", words, {}) }
        return [old, new] unless @base

        @runs.say("checking out #{@base.name}")
        [@base.variant(new.command, @runs.folder) { |note| @runs.say(note) }, new]
      end

      def run_pairs(variants)
        @core = choose_core if @terms[:together]
        # A new checkout has caches to fill, and may have code to build.
        run_pair(variants, "a pair to warm up") { nil } if @base
        first = Native.now
        while @comparison.wants_pair?(Native.now - @began, (Native.now - first) / [@pairs, 1].max)
          run_pair(variants, "pair #{@pairs + 1}#{@terms[:pairs]&.then { " of #{_1}" }}") { @comparison.add(*_1) }
          @pairs += 1
        end
      rescue Error => e
        raise Error, "#{e.message}, so nothing is compared"
      end

      # The loads and the recorder keep to the others.
      def choose_core
        *others, core = Native.own_cores
        @comparison.note(NOT_PINNED) unless core
        Native.use_cores(others) unless others.empty?
        core
      end

      def run_pair(variants, title)
        @runs.say(title)
        first, second = variants.rotate(@pairs)
        settings = { core: @core, deadline: deadline_from(Native.now), sample_period_ms: SAMPLE_PERIOD_MS }
        return @runs.record([first, second], **settings) { yield _1.rotate(@pairs) } if @terms[:together]

        @runs.record([first], **settings) do |one|
          @runs.record([second], **settings) { |other| yield (one + other).rotate(@pairs) }
        end
      end

      # Past the budget, a run that has taken so much longer than any other has hung.
      def deadline_from(start)
        ->(longest) { longest && [@began + @budget, start + (HUNG_FROM * longest) + 2].max }
      end

      def deliver(is_interrupted: false)
        text, remarks, failure = @comparison.report(@runs.format, @runs.output, is_interrupted)
        CLI.show(text)
        remarks.each { |remark| CLI.say(remark) } if @runs.output || @runs.format[:format] == "json"
        failure ? raise(Error, failure) : 0
      end
    end
  end
end
