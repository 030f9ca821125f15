# frozen_string_literal: true

module Corkscrews
  module CLI
    # `corkscrews report`.
    class Report
      FLAGS = {
        "-f, --format FORMAT" => "text (the default) or json",
        "-o, --output FILE" => "write here instead of standard output",
        "--limit N" => "show at most N rows"
      }.freeze
      EXAMPLES = ["report profile.cork", "report --format json one.cork two.cork"].freeze

      def initialize(arguments)
        @given, paths = Flags.new("report [options] RECORDING...", FLAGS, EXAMPLES).anywhere(arguments)
        @given[:limit] &&= Options::Checks.whole_number(:limit, @given[:limit], 1..1_000_000_000)
        @recording = Recording.new(*paths)
      end

      def call
        output = @given.delete(:output)
        report = @recording.report(+"", **@given)
        output ? File.binwrite(output, report) : CLI.show(report)
        0
      end
    end
  end
end
