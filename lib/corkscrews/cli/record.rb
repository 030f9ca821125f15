# frozen_string_literal: true

require_relative "foreground"
require_relative "supervisor"

module Corkscrews
  module CLI
    # The commands that run a program and record it.
    class Record
      COMMON = {
        "-o, --output FILE" => "where to save the recording (profile.cork); the last one there becomes FILE.old",
        "--warmup SECONDS" => "wait this long before recording",
        "--warmup-from WHEN" => "count the warm-up from the start (the default) or the first-request",
        "--duration SECONDS" => "stop recording after this long; the program runs on",
        "--scope GLOB" => "what is application code (repeats)",
        "--[no-]source" => "keep the lines of source that took time (yes, but not with --every)",
        "--load COMMAND" => "start this once the program listens, and stop the program when it ends",
        "--repeat N" => "run the command N times into one recording",
        "-q, --quiet" => "no progress line and no summary"
      }.freeze

      BY_MODE = {
        causal: {
          "--line FILE:LINE" => "try this line's running time (repeats)",
          "--wait FILE:LINE" => "try this line's I/O, sleep or native time (repeats)",
          "--method NAME" => "try all time under 'Owner#name' (repeats)",
          "--query PATTERN" => "try the SQL statements that match (repeats)",
          "--template PATH" => "try a view or partial, with what it renders (repeats)",
          "--replay-only" => "run no experiment and watch no calls, so that the program is hardly slowed",
          "--explain" => "ask the database for the plans of the dearest reads, to find missing indexes",
          "--gc" => "try garbage collection",
          "--speedup PERCENTS" => "speedups to try, such as 25,50 (repeats)",
          "--targets KINDS" => "choose only among lines, waits or both",
          "--progress NAME" => "the progress point to optimise",
          "--progress-method NAME" => "count each return of 'Owner#name' as progress (repeats)",
          "--sample-period-ms MS" => "time between samples (1)",
          "--max-slowdown PERCENT" => "cap the slowdown that experiments cause (30)"
        },
        trace: {
          "--clock CLOCK" => "wall (the default), process or thread",
          "--c-calls" => "trace methods written in C too",
          "--threads PATTERN" => "trace only threads with a matching name, such as main (repeats)"
        },
        sample: {
          "--sample-period-ms MS" => "time between samples (1)",
          "--allocations N" => "also sample one allocation in N",
          "--every SECONDS" => "stay on, and write one recording for each period into the --output folder",
          "--keep N" => "keep only the newest N of those",
          "--keep-mb MB" => "and only as many as fit in this (1000)",
          "--budget PERCENT" => "of a core, that staying on may take in each process (0.5)",
          "--push URL" => "send each period to this Pyroscope server",
          "--app NAME" => "the application's name there"
        },
        gc: {
          "--allocations N" => "sample one allocation in N (100); 0 for none",
          "--table" => "end with GC::Profiler's table, and its \"More detail\""
        },
        memory: {
          "--allocations N" => "follow at least one object in N of each line (1000)",
          "--collect" => "end with a full collection, even if the program runs on",
          "--holders" => "name what holds the objects that grow; it stops the program meanwhile"
        }
      }.freeze

      EXAMPLES = {
        causal: ["run -- bundle exec puma", "run --progress-method 'Importer#import_row' -- ruby import.rb",
                 "run --wait app/orders.rb:14 --speedup 25,50 -- ruby app.rb"],
        trace: ["trace -- ruby script.rb", "trace --c-calls --clock thread -o calls.cork -- rake test"],
        sample: ["sample -- ruby script.rb", "sample --warmup 10 --duration 30 --allocations 1000 -- bundle exec puma",
                 "sample --every 60 --keep 1440 --output profiles -- bundle exec puma"],
        memory: ["memory -- ruby script.rb", "memory --holders --duration 300 --collect -- bundle exec puma"],
        gc: ["gc -- ruby script.rb", "gc --allocations 1 --table -- ruby script.rb"]
      }.freeze

      def initialize(mode, arguments)
        usage = "#{mode == :causal ? "run" : mode} [options] -- COMMAND..."
        given, @command = Flags.new(usage, BY_MODE[mode].merge(COMMON), EXAMPLES[mode]).before_command(arguments)
        raise UsageError, "name a program to run, as in: corkscrews #{EXAMPLES[mode].first}" if @command.empty?

        @runs = Options::Checks.whole_number(:repeat, given.delete(:repeat) || 1, 1..100_000)
        @quiet, @load = %i[quiet load].map { |name| given.delete(name) }
        @summary = given.delete(:table) ? { view: :detail } : {}
        @options = Options.new(mode, @command, :launcher, **given, **({ runs: @runs } if mode == :causal).to_h)
      end

      def call
        Foreground.run do |relay|
          Supervisor.new(@options, relay, quiet: @quiet, summary: @summary).record(@command, @runs, @load)
        end
      end
    end
  end
end
