# frozen_string_literal: true

require "json"
require_relative "runs"
require_relative "tune/result"
require_relative "tune/settings"
require_relative "tune/tournament"

module Corkscrews
  module CLI
    # `corkscrews tune`: really runs a command under settings that no replay can predict.
    class Tune
      FLAGS = {
        "--try NAME=A,B" => "run with each of these values in the environment (repeats)",
        "--budget SECONDS" => "start no run that would end later than this (600)",
        **Runs::FLAGS
      }.freeze
      EXAMPLES = ["tune --load 'wrk -d10 http://127.0.0.1:3000/' -- bundle exec puma",
                  "tune --try RUBY_YJIT_ENABLE=1 --try MALLOC_ARENA_MAX=2,4 -- ruby import.rb"].freeze
      # Of the time in which the first run made progress.
      WARM_SHARE = 0.25
      FAILED_REQUEST = /\A[\d,]+ of [\d,]+ \w+ failed/

      def initialize(arguments)
        given, @command = Flags.new("tune [options] -- COMMAND...", FLAGS, EXAMPLES).before_command(arguments)
        raise UsageError, "name a program to run, as in: corkscrews #{EXAMPLES.first}" if @command.empty?

        @asked = Settings.parse(given.fetch(:try, []))
        @budget = Options::Checks.number(:budget, given.fetch(:budget, 600), 1..1e6)
        @runs = Runs.new(given.except(:try, :budget))
      end

      def call
        @runs.open do
          @deadline = Native.now + @budget
          tournament = Tournament.new(first_look, deadline: @deadline, clock: lambda {
                                                                                Native.now
                                                                              }) { |variant| measure(variant) }
          deliver(Result.new(tournament.tap(&:play), @unit))
        end
      end

      private

      # One run as it is, which shows what to try and how long the warm-up is. Returns the variants.
      def first_look
        @runs.say("a first run, as it is")
        file = @runs.record(@command, deadline: @deadline, schedule: true)
        report = read(file)
        @longest = (3 * (Native.now - @deadline + @budget)) + 10
        point = report[:points].first
        @has_failures = report[:warnings].any?(FAILED_REQUEST)
        @unit = point && point[:type] == "throughput" ? point[:name] : nil
        @warmup = @unit && point[:baseline_ns] ? WARM_SHARE * point[:baseline_ns] * point[:visits] / 1e9 : 0
        @asked.empty? ? Settings.choose(report, file) : @asked
      end

      # Raises Runs::Failure.
      def measure(variant)
        @runs.say("trying #{Settings.describe(variant)}")
        command = ["env", *variant.map { |pair| pair.join("=") }, *@command]
        deadline = [Native.now + @longest, @deadline + 1].min
        report = read(@runs.record(command, deadline:,
                                            **(@unit ? { warmup: @warmup, warmup_from: "first-request" } : {})))
        raise Runs::Failure, "requests failed" if !@has_failures && report[:warnings].any?(FAILED_REQUEST)

        figures(report)
      end

      def figures(report)
        points = report[:points].select { |point| [point[:name], nil].include?(@unit) }
        time, latency = %w[throughput latency].map { |type| points.find { _1[:type] == type }&.fetch(:baseline_ns) }
        raise Runs::Failure, "it made no progress" if @unit && !time

        { time: time || latency || report[:duration_ns], latency: latency, memory: report[:resident_bytes] }
      end

      def read(file) = JSON.parse(Recording.new(file).report(+"", format: :json, limit: 1), symbolize_names: true)

      def deliver(result)
        text = @runs.format[:format] == "json" ? "#{JSON.generate(result.to_h)}\n" : result.to_s
        @runs.output ? Native.save(@runs.output, text) || 0 : CLI.show(text)
      end
    end
  end
end
