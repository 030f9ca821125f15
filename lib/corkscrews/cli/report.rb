# frozen_string_literal: true

require_relative "relay"

module Corkscrews
  module CLI
    # `corkscrews report` and `corkscrews diff`.
    module Report
      SHAPING = {
        "-o, --output FILE" => "write here; the extension implies the format",
        "--limit N" => "show at most N rows",
        "--fold" => "count library frames as the application code that called them",
        "--focus PATTERN" => "keep stacks with a matching method or file (repeats)",
        "--hide PATTERN" => "count matching frames as their callers (repeats)",
        "--thread PATTERN" => "keep threads with a matching name (repeats)",
        "--process PID" => "keep this process (repeats)",
        "--tag KEY=VALUE" => "keep samples with this tag (repeats)",
        "--state STATE" => "keep time that was running, gc, gvl, lock, wait or native (repeats)",
        "--from SECONDS" => "leave out what came before",
        "--to SECONDS" => "leave out what came after",
        "--group-by KEY" => "split by thread, process, state, gem, file, route or a tag's key",
        "--weight MEASURE" => "weigh samples by wall, cpu or allocations",
        "--idle" => "count idle threads too",
        "--net" => "take the tracer's own cost out of a trace"
      }.freeze

      REPORT = {
        "-f, --format FORMAT" => Options::Report::FORMATS.join(", "),
        "--html FILE" => "short for --format html --output FILE",
        "--firefox FILE" => "short for --format firefox --output FILE",
        "--view VIEW" => "where the time went: flat, callers, tree, source, requests or boot; for gc, table or detail",
        "--request ID" => "show one request, job or test by itself, with its waterfall",
        "--sort ORDER" => "list methods by self (the default) or total time",
        "--no-source" => "show none of the application's source",
        "--whole-source" => "put whole files in a page, where those on the disk are as recorded",
        "--line FILE:LINE" => "of a causal recording: what if this line ran faster? (repeats)",
        "--wait FILE:LINE" => "or this line's waits were shorter? (repeats)",
        "--method NAME" => "or all under 'Owner#name'? (repeats)",
        "--query PATTERN" => "or the SQL statements that match? (repeats)",
        "--template PATH" => "or a view or partial? (repeats)",
        "--gc" => "or garbage collection?",
        "--speedup PERCENTS" => "by this much, such as 50,100 (repeats)",
        **SHAPING
      }.freeze
      REPORT_EXAMPLES = ["report profile.cork", "report --html profile.html profile.cork",
                         "report --fold --view tree profile.cork", "report -o all.pprof web1.cork web2.cork"].freeze

      DIFF = {
        "-f, --format FORMAT" => "text, json or html",
        "--html FILE" => "short for --format html --output FILE",
        "--threshold PERCENT" => "exit 1 if the whole has grown by more than this, beyond its noise",
        "--[no-]per-request" => "hold the time for each request or job against the threshold (for a server, yes)",
        **SHAPING
      }.freeze
      DIFF_EXAMPLES = ["diff old.cork new.cork", "diff --html change.html --threshold 10 old.cork new.cork"].freeze

      module_function

      def report(arguments)
        given, paths = Flags.new("report [options] RECORDING...", REPORT, REPORT_EXAMPLES).anywhere(arguments)
        raise UsageError, "name at least one recording" if paths.empty?

        paths = Recording.files(paths)
        given[:source] = "whole" if given.delete(:whole_source)
        each_output(given) { |options, file| CLI.show(Native.report(paths, options, file, $stderr.tty?)) }
        0
      end

      def diff(arguments)
        given, paths = Flags.new("diff [options] OLD NEW", DIFF, DIFF_EXAMPLES).anywhere(arguments)
        raise UsageError, "name two recordings, the old and the new" unless paths.size == 2

        limit = given.delete(:threshold)&.then { |percent| Options::Checks.number(:threshold, percent, 0..) }
        sides = paths.map { |path| Recording.files([path]) }
        growth = each_output(given) do |options, file|
          Native.diff(*sides, options, file, $stderr.tty?).tap { |text, _| CLI.show(text) }.last
        end.first
        check_growth(limit, *growth) if limit
        0
      end

      # `least` leaves out the noise, and any change in the machine's speed.
      def check_growth(limit, growth = nil, least = nil)
        raise Error, "the threshold cannot be checked, because a recording has measured nothing" unless growth

        grew = "the whole grew by #{growth.round(1)}%"
        raise Error, "#{grew}, past the threshold of #{limit}%" if least > limit

        CLI.say("#{grew}, but two recordings can't tell if that is past #{limit}%, so it passes") if growth > limit
      end

      def each_output(given)
        # The extension does not look for interrupts.
        Relay::ENDING.each { |signal| trap(signal, "IGNORE") if trap(signal, "SYSTEM_DEFAULT") == "IGNORE" }
        outputs(given).map do |format, file|
          shaping = given.except(:html, :firefox, :output).merge(format: format)
          options = Options::Report.new(shaping, file || $stdout).to_h
          to_terminal = !file && $stdout.tty?
          raise UsageError, "pprof is binary: give --output FILE" if options[:format] == "pprof" && to_terminal

          yield options, file
        end
      end

      def outputs(given)
        shorthands = given.slice(:html, :firefox).to_a
        return shorthands unless shorthands.empty? || given[:format] || given[:output]

        [*shorthands, given.values_at(:format, :output)]
      end
    end
  end
end
