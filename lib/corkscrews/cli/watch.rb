# frozen_string_literal: true

require_relative "foreground"
require_relative "supervisor"
require_relative "watch/server"

module Corkscrews
  module CLI
    # `corkscrews watch`: records a server, and serves a page for each of its requests.
    class Watch
      FLAGS = {
        "-o, --output FILE" => "where to save the recording (profile.cork); the last one there becomes FILE.old",
        "--port N" => "serve the page on this port of 127.0.0.1 (any that is free)",
        "--explain" => "ask the database for the plans of the dearest reads, to find missing indexes",
        "--scope GLOB" => "what is application code (repeats)",
        "--sample-period-ms MS" => "time between samples (0.5)",
        "--warmup SECONDS" => "wait this long before recording",
        "--duration SECONDS" => "stop recording after this long; the program runs on",
        "--load COMMAND" => "start this once the program listens, and stop the program when it ends",
        "-q, --quiet" => "print the link, and no summary"
      }.freeze
      EXAMPLES = ["watch -- bin/rails server", "watch --port 9900 -- bundle exec sidekiq"].freeze
      HTML = "text/html; charset=utf-8"

      def initialize(arguments)
        given, @command = Flags.new("watch [options] -- COMMAND...", FLAGS, EXAMPLES).before_command(arguments)
        raise UsageError, "name a program to run, as in: corkscrews #{EXAMPLES.first}" if @command.empty?

        @port = Options::Checks.whole_number(:port, given.delete(:port) || 0, 0..65_535)
        @quiet, @load = %i[quiet load].map { |name| given.delete(name) }
        @options = Options.new(:causal, @command, :launcher, sample_period_ms: 0.5, **given, replay_only: true,
                                                             live: true)
      end

      def call
        Foreground.run do |relay|
          server = Server.new(@port)
          supervisor = Supervisor.new(@options, relay, quiet: @quiet, summary: { view: :requests })
          supervisor.record(@command, 1, @load) do |coordinator|
            server.start { |path| answer(path, coordinator) }
            CLI.say("each request is listed at #{server.url}")
          end
        ensure
          server&.stop
        end
      end

      private

      # A type and a body, or nil.
      def answer(path, coordinator)
        case path
        when "" then [HTML, Native.live_page]
        when /\Aafter-(\d{1,9})\z/ then ["application/json", coordinator.requests_after(Regexp.last_match(1).to_i)]
        when /\A[1-9]\d{0,8}\z/
          options = Options::Report.new({ format: :html, request: path, source: :whole, fold: true }, nil).to_h
          [HTML, Native.report([@options.output], options.merge(is_live: true), nil, false)]
        end
      end
    end
  end
end
