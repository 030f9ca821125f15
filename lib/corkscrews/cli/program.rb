# frozen_string_literal: true

module Corkscrews
  module CLI
    # One run of the user's command, with the gem loaded into every Ruby that it starts.
    class Program
      # Once it has ended, also its seconds. Its CPU time takes in the children that it waited for.
      attr_reader :pid, :status, :wall, :cpu

      # A pipe that has something in it as soon as a child has ended, since that ends the run's time.
      def self.changes
        @changes ||= IO.pipe.tap { |_, writer| trap("CHLD") { writer.write_nonblock(".", exception: false) } }
      end

      # Yields now and then, until all have ended or the foreground process is killed.
      def self.wait_for(programs, relay)
        until relay.abandoned? || (living = programs.reject(&:reap)).empty?
          relay.mirror(living.any?(&:stopped?))
          relay.pass_on(living.first.pid, 0.01, changes.first)
          changes.first.read_nonblock(64, exception: false)
          yield
        end
      end

      def initialize(command, request, variables = {}, **options)
        environment = variables.merge(environment(request, ENV.to_h.merge(variables)))
        Program.changes
        @began = Native.now
        @pid = Relay.as_started { spawn(environment, [command.first, command.first], *command.drop(1), **options) }
      rescue SystemCallError => e
        raise Error, "cannot run #{command.first.inspect}: #{e.class.new.message}"
      end

      # Returns its status once it has ended.
      def reap
        return @status if @status

        before = children_cpu
        _, status = Process.wait2(@pid, Process::WNOHANG | Process::WUNTRACED)
        return note_stop(status) if status.nil? || status.stopped?

        @wall = Native.now - @began
        @cpu = children_cpu - before
        @status = status
      end

      def stopped? = @stopped == true

      private

      def note_stop(status)
        @stopped = (status || @stopped) && Native.stopped?(@pid)
        nil
      end

      def children_cpu = Process.times.then { |times| times.cutime + times.cstime }

      def environment(request, given)
        extension = $LOADED_FEATURES.grep(%r{/corkscrews/corkscrews\.(so|bundle)\z}).map { File.dirname(_1, 2) }
        {
          "CORKSCREWS_SESSION" => "#{RUBY_VERSION[/\d+\.\d+/]}:#{request}",
          "RUBYLIB" => [File.expand_path("../..", __dir__), File.expand_path("../early", __dir__), *extension,
                        given["RUBYLIB"]].compact.map(&:b).join(":"),
          "RUBYOPT" => "-r#{attachment} #{given["RUBYOPT"]&.b}".strip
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
