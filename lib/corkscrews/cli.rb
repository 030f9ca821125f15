# frozen_string_literal: true

require_relative "../corkscrews"
require_relative "cli/flags"
require_relative "cli/record"
require_relative "cli/report"

module Corkscrews
  # The `corkscrews` command.
  module CLI
    HELP = <<~TEXT
      Usage: corkscrews COMMAND [options]

        run     -- COMMAND...   which change would pay, and by how much
        report  RECORDING...    show a recording, or export it

      Examples:
        corkscrews run -- bundle exec puma
        corkscrews report profile.cork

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
      when "report" then Report.new(arguments).call
      when "help", "--help", "-h" then arguments.empty? ? show(HELP) : dispatch(arguments.first, "--help")
      when "version", "--version", "-v" then show("corkscrews #{VERSION}\n")
      else raise UsageError, "#{command ? "unknown command #{command.inspect}" : "name a command"}: see corkscrews --help"
      end
    end

    def explaining_failures(&)
      catch(:done, &)
    rescue Errno::EPIPE
      0
    rescue Interrupt
      130
    rescue UsageError, Error, SystemCallError, IOError => e
      say(e.message.sub(/ @ \w+ - /, ": "))
      e.is_a?(UsageError) ? 2 : 1
    end

    def show(text)
      $stdout.write(text)
      $stdout.flush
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
