# frozen_string_literal: true

module Corkscrews
  module CLI
    # One run of the user's command, with the gem loaded into every Ruby that it starts.
    class Program
      attr_reader :pid

      def initialize(command, request)
        @pid = Relay.as_started { spawn(environment(request), [command.first, command.first], *command.drop(1)) }
      rescue SystemCallError => e
        raise Error, "cannot run #{command.first.inspect}: #{e.class.new.message}"
      end

      # Yields now and then. Returns the program's status, or nil if the front was killed.
      def wait(relay)
        until relay.abandoned?
          _, status = Process.wait2(@pid, Process::WNOHANG | Process::WUNTRACED)
          return status if status && !status.stopped?

          @stopped = (status || @stopped) && Relay.stopped?(@pid)
          relay.mirror(@stopped == true)
          relay.pass_on(@pid, 0.01)
          yield
        end
      end

      private

      def environment(request)
        extension = $LOADED_FEATURES.grep(%r{/corkscrews/corkscrews\.so\z}).map { |path| File.dirname(path, 2) }
        {
          "CORKSCREWS_SESSION" => "#{RUBY_VERSION[/\d+\.\d+/]}:#{request}",
          "RUBYLIB" => [File.expand_path("../..", __dir__), *extension,
                        ENV.fetch("RUBYLIB", nil)].compact.map(&:b).join(":"),
          "RUBYOPT" => "#{ENV.fetch("RUBYOPT", "").b} -r#{attachment}".strip
        }
      end

      # The command may set RUBYLIB anew, so this counts on it only for a path that RUBYOPT cannot hold.
      def attachment
        path = File.expand_path("../attach", __dir__).b
        path.match?(/\s/n) ? "corkscrews/attach" : path
      end
    end
  end
end
