# frozen_string_literal: true

require_relative "relay"

module Corkscrews
  module CLI
    # The process that the user started. It stands in for the program: it takes its signals and ends
    # as it ended. The work is done in a fork, which can outlast it when the program daemonizes.
    module Foreground
      module_function

      # The block gets a Relay, and returns an exit status, or minus the signal to die of.
      def run
        signals, endings = Array.new(2) { IO.pipe }
        Relay.trap_all { |signal| signals.last.write_nonblock("#{signal}\n", exception: false) }
        # Were it left ignored, no child could be waited for.
        trap("CHLD", "SYSTEM_DEFAULT")
        worker = fork do
          [signals.last, endings.first].each(&:close)
          relay = Relay.new(signals.first, endings.last)
          relay.release_foreground(CLI.explaining_failures { yield relay })
          exit!(0)
        end
        endings.last.close
        imitate(await(worker, endings.first))
      end

      def await(worker, endings)
        ending, staying = endings.gets&.split
        Process.wait(worker) unless staying
        ending ? Integer(ending) : raise(Error, "the recording process was killed; what it saved can be read")
      end

      # Ruby keeps some signals for itself, so a shell does the dying.
      def imitate(ending)
        return ending unless ending.negative?

        trap(-ending, "SYSTEM_DEFAULT") if Relay::SIGNALS.include?(-ending)
        exec("/bin/sh", "-c", "kill #{ending} $$; exit #{128 - ending}", rlimit_core: 0)
      end
    end
  end
end
