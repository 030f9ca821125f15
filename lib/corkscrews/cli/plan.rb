# frozen_string_literal: true

require_relative "report"

module Corkscrews
  module CLI
    # `corkscrews plan`.
    module Plan
      FLAGS = {
        "--threads COUNTS" => "threads in each worker, such as 1,2,5",
        "--workers COUNTS" => "worker processes, or a suite's, such as 1,2",
        "--cores N" => "the cores that they share (as many as the recording's machine had)",
        "--pool N" => "connections in each worker's pool",
        "--rate PER_SECOND" => "give the latency at this arrival rate, in place of a full load",
        "--from SECONDS" => "leave out what came before",
        "--to SECONDS" => "leave out what came after",
        "-f, --format FORMAT" => "text, json or html",
        "--html FILE" => "short for --format html --output FILE",
        "-o, --output FILE" => "write here; the extension implies the format"
      }.freeze
      EXAMPLES = ["plan profile.cork", "plan --threads 1,2,5 --workers 2,4 --cores 4 --rate 100 profile.cork"].freeze
      GRID = %i[threads workers cores pool rate].freeze
      MOST_COUNTS = 32

      module_function

      def call(arguments)
        given, paths = Flags.new("plan [options] RECORDING", FLAGS, EXAMPLES).anywhere(arguments)
        raise UsageError, "name a recording made by corkscrews run" if paths.empty?

        grid = given.slice(*GRID).to_h { |name, value| [name, checked(name, value)] }
        Report.each_output(given.except(*GRID)) do |options, file|
          CLI.show(Native.plan(paths, grid, options, file))
        end
        0
      end

      def checked(name, value)
        return Options::Checks.number(name, value, 0.001..1e7) if name == :rate
        return Options::Checks.whole_number(name, value, 1..4096) if %i[cores pool].include?(name)

        counts = value.b.split(",", -1)
        Options::Checks.refuse(name, "1 to #{MOST_COUNTS} counts", value) unless counts.size.between?(1, MOST_COUNTS)
        counts.map { |count| Options::Checks.whole_number(name, count.strip, 1..1024) }
      end
    end
  end
end
