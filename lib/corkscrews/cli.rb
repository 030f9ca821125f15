# frozen_string_literal: true

require_relative "../corkscrews"
require_relative "cli/flags"

module Corkscrews
  # The `corkscrews` command.
  module CLI
    %i[Attach Compare Plan Record Report Tune Watch].each { |name| autoload name, "#{__dir__}/cli/#{name.downcase}" }

    HELP = <<~TEXT
      Usage: corkscrews COMMAND [options]

        run     -- COMMAND...   which change would pay, and by how much
        trace   -- COMMAND...   every call, counted and timed
        sample  -- COMMAND...   where each thread's time goes
        gc      -- COMMAND...   every collection
        memory  -- COMMAND...   what stays alive, and what keeps growing
        watch   -- COMMAND...   a local page that shows each request as it ends
        attach  PID             record a process that is already running
        report  RECORDING...    show a recording, or export it
        diff    OLD NEW         what changed between two recordings
        plan    RECORDING       what other thread and worker counts would give
        tune    -- COMMAND...   the real effect of settings
        compare -- A... -- B... the real change between two commands, or since a commit

      Examples:
        corkscrews run -- bundle exec puma
        corkscrews sample -- ruby script.rb
        corkscrews report --html profile.html profile.cork

      corkscrews COMMAND --help lists that command's options.
    TEXT

    MODES = { "run" => :causal, "trace" => :trace, "sample" => :sample, "gc" => :gc, "memory" => :memory }.freeze
    CLASSES = { "attach" => :Attach, "compare" => :Compare, "tune" => :Tune, "watch" => :Watch }.freeze

    module_function

    # Returns the exit status.
    def run(arguments)
      explaining_failures { CAN_RECORD ? dispatch(*arguments) : raise(Error, UNSUPPORTED) }
    end

    def dispatch(command = nil, *arguments)
      case command
      when *MODES.keys then Record.new(MODES[command], arguments).call
      when "report", "diff" then Report.public_send(command, arguments)
      when *CLASSES.keys then const_get(CLASSES[command], false).new(arguments).call
      when "plan" then Plan.call(arguments)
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
