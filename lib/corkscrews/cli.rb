# frozen_string_literal: true

require_relative "../corkscrews"
require_relative "cli/compare"
require_relative "cli/flags"
require_relative "cli/record"
require_relative "cli/report"

module Corkscrews
  # The `corkscrews` command.
  module CLI
    HELP = <<~TEXT
      Usage: corkscrews COMMAND [options]

        run     -- COMMAND...   which change would pay, and by how much
        trace   -- COMMAND...   every call, counted and timed
        sample  -- COMMAND...   where each thread's time goes
        gc      -- COMMAND...   every collection
        report  RECORDING...    show a recording, or export it
        diff    OLD NEW         what changed between two recordings
        compare -- A... -- B... the real change between two variants of a command

      Examples:
        corkscrews run -- bundle exec puma
        corkscrews sample -- ruby script.rb
        corkscrews report --html profile.html profile.cork

      corkscrews COMMAND --help lists that command's options.
    TEXT

    module_function

    # Returns the exit status.
    def run(arguments)
      explaining_failures { dispatch(*arguments) }
    end

    def dispatch(command = nil, *arguments)
      case command
      when "run" then Record.new(:causal, arguments).call
      when "trace", "sample", "gc" then Record.new(command.to_sym, arguments).call
      when "report", "diff" then Report.public_send(command, arguments)
      when "compare" then Compare.new(arguments).call
      when "help", "--help", "-h" then help(arguments.first)
      when "version", "--version", "-v" then show("corkscrews #{VERSION}\n")
      when nil then raise UsageError, "name a command: see corkscrews --help"
      else raise UsageError, "unknown command #{command.inspect}: see corkscrews --help"
      end
    end

    def help(command) = [nil, "help", "--help", "-h"].include?(command) ? show(HELP) : dispatch(command, "--help")

    def explaining_failures(&)
      catch(:done, &)
    rescue Interrupt
      130
    rescue UsageError, Error, SystemCallError, IOError => e
      say(e.message.scrub.sub(/ @ \w+ - /, ": "))
      e.is_a?(UsageError) ? 2 : 1
    end

    def show(text)
      $stdout.write(text)
      $stdout.flush
      0
    rescue Errno::EPIPE
      0
    end

    # Unlike `warn`, this is not silenced by -W0, and survives a closed standard error.
    def say(message)
      $stderr.write("corkscrews: #{message}\n")
    rescue SystemCallError, IOError
      nil
    end
  end
end
