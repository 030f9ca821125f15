# frozen_string_literal: true

require "tmpdir"
require_relative "foreground"
require_relative "runs/group"
require_relative "runs/input"

module Corkscrews
  module CLI
    # Real runs of variants of a command, with no experiments: what `compare` and `tune` share.
    class Runs
      FLAGS = {
        "--load COMMAND" => "start this once the program listens, and stop the program when it ends",
        "--progress NAME" => "the progress point to go by",
        "--progress-method NAME" => "count each return of 'Owner#name' as progress (repeats)",
        "--warmup SECONDS" => "leave out the progress made at the start of each run",
        "--warmup-from WHEN" => "count the warm-up from the start or the first-request",
        "--duration SECONDS" => "count progress only this long; the program runs on",
        "-o, --output FILE" => "write the result here; the extension implies the format",
        "-q, --quiet" => "do not announce each run"
      }.freeze

      # `name` is for messages. With no `folder` it runs in this one.
      Variant = Struct.new(:name, :command, :variables, :folder)

      attr_reader :format, :output, :folder

      # So that a mistake shows before the runs, and not after them.
      def initialize(given, formats)
        @load, @quiet, @output = given.values_at(:load, :quiet, :output)
        @format = Options::Report.new({}, @output || $stdout).to_h
        @format[:format] = Options::Checks.choice(:format, given[:format] || implied_format, formats)
        @recording = { replay_only: true, **given.except(:load, :quiet, :format, :output) }
        Options.new(:causal, **@recording)
        check_output if @output
      end

      # The block may call `record`, and returns an exit status.
      def open
        Foreground.run do |relay|
          Dir.mktmpdir("corkscrews") do |folder|
            @relay = relay
            @folder = File.realpath(folder)
            @input = Input.new(File.join(@folder, "input"))
            yield
          end
        end
      end

      # Runs the variants at the same time, on `core` if there is one. Yields each one's recording, which then
      # goes, with its wall and CPU seconds. `defaults` are options that the user's own override. `deadline` is
      # asked when to stop them, with the seconds of the longest that has ended.
      def record(variants, deadline:, core: nil, **defaults)
        Dir.mktmpdir("run", @folder) do |folder|
          group = Group.new(@relay, folder, load: @load, core:, deadline: ->(wall) { deadline.call(longest(wall)) })
          # A program's own words would spoil what another program has to read.
          out = @output || @format[:format] == "text" ? :out : :err
          runs = group.record(variants, { schedule: false, **defaults, **@recording }, @input, out)
          yield runs.each { |_, wall| longest(wall) }
        end
      end

      def say(message) = (CLI.say(message) unless @quiet)

      private

      def longest(wall) = @longest = [@longest, wall].compact.max

      def implied_format = @output&.b&.match?(/\.(md|markdown)\z/in) ? "markdown" : @format.fetch(:format, "text")

      def check_output
        place = File.exist?(@output) ? @output : File.dirname(@output)
        unless File.writable?(place) && !File.directory?(@output)
          raise Error, "cannot write #{@output}: #{File.exist?(place) ? "no writable file" : "no such folder"}"
        end

        Native.check_output(@output) if File.file?(@output)
      end
    end
  end
end
