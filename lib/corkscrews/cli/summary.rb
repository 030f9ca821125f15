# frozen_string_literal: true

require "shellwords"

module Corkscrews
  module CLI
    # What a recording command ends with, on standard error.
    module Summary
      ROWS = 10
      JIT_NOTE = "CRuby stops running JIT-compiled code in a process once it has been traced."

      module_function

      def show(options, last_recording, view = {})
        return if options.periods && !options.periods.saves?

        view = { limit: ROWS } if view.empty? && options.mode != :causal
        Recording.new(options.output).report($stderr, **view) if File.file?(options.output)
        $stderr.write("\n#{JIT_NOTE}\n") if options.mode == :trace
        $stderr.write("\nSaved. To see it again: #{command_for(options.output, view[:view])}\n")
        $stderr.write("The recording before it is now #{last_recording.to_s.scrub.shellescape}\n") if last_recording
      rescue StandardError => e
        CLI.say(e.message)
      end

      def command_for(file, view) = "corkscrews report #{"--view #{view} " if view}#{file.scrub.shellescape}"
    end
  end
end
