# frozen_string_literal: true

require "io/console"

module Corkscrews
  module CLI
    # What the user sees on standard error while the program runs.
    class StatusLine
      INTERVAL = 0.25
      # A large Rails application takes half of this to boot.
      PATIENCE = 30
      NO_PROGRESS = "no progress point has been visited yet. Send the program some load, call " \
                    "Corkscrews.progress where a unit of work ends, or use --progress-method 'Owner#name'."

      def initialize(coordinator)
        @coordinator = coordinator
        @directory = Dir.pwd
        @hint_at = Native.now + PATIENCE
        @next = Native.now + INTERVAL
      end

      def refresh
        return if Native.now < @next

        @next = Native.now + INTERVAL
        visits, text = @coordinator.standing(@directory)
        return clear unless text

        hint if visits&.zero? && @hint_at && Native.now >= @hint_at
        draw("corkscrews: #{text}") if $stderr.tty?
      end

      def clear
        draw("") if @drawn
        @drawn = false
      end

      private

      def hint
        @hint_at = nil
        clear
        CLI.say(NO_PROGRESS)
      end

      # The cursor goes back to the start, so that the program's own output overwrites the line.
      def draw(text)
        columns = $stderr.winsize.last.nonzero? || 80
        $stderr.write("\r\e[K#{text[0, columns - 1]}\r")
        @drawn = true
      rescue SystemCallError
        nil
      end
    end
  end
end
