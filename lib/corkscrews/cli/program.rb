# frozen_string_literal: true

module Corkscrews
  module CLI
    # One run of the user's command, with the gem loaded into every Ruby that it starts.
    class Program
      attr_reader :pid

      # A pipe that has something in it as soon as a child has ended, since that ends the run's time.
      def self.changes
        @changes ||= IO.pipe.tap { |_, writer| trap("CHLD") { writer.write_nonblock(".", exception: false) } }
      end

      def initialize(command, request, variables = {}, **options)
        environment = environment(request).merge(variables)
        @changes = Program.changes
        @pid = Relay.as_started { spawn(environment, [command.first, command.first], *command.drop(1), **options) }
      rescue SystemCallError => e
        raise Error, "cannot run #{command.first.inspect}: #{e.class.new.message}"
      end

      # Yields now and then. Returns the program's status, or nil if the foreground process was killed.
      def wait(relay)
        until relay.abandoned?
          _, status = Process.wait2(@pid, Process::WNOHANG | Process::WUNTRACED)
          return status if status && !status.stopped?

          @stopped = (status || @stopped) && Native.stopped?(@pid)
          relay.mirror(@stopped == true)
          relay.pass_on(@pid, 0.01, @changes.first)
          @changes.first.read_nonblock(64, exception: false)
          yield
        end
      end

      private

      def environment(request)
        extension = $LOADED_FEATURES.grep(%r{/corkscrews/corkscrews\.(so|bundle)\z}).map { File.dirname(_1, 2) }
        {
          "CORKSCREWS_SESSION" => "#{RUBY_VERSION[/\d+\.\d+/]}:#{request}",
          "RUBYLIB" => [File.expand_path("../..", __dir__), File.expand_path("../early", __dir__), *extension,
                        ENV.fetch("RUBYLIB", nil)].compact.map(&:b).join(":"),
          "RUBYOPT" => "-r#{attachment} #{ENV.fetch("RUBYOPT", "").b}".strip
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
