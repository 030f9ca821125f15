# frozen_string_literal: true

module Corkscrews
  module CLI
    class Runs
      # Gives every run the same standard input. It reads only as far as a run's pipe takes it, since the
      # input may never end, or never come.
      class Input
        CHUNK = 65_536

        def initialize(path)
          @spool = File.open(path, "w+b", 0o600).tap { |file| file.sync = true }
          @lock = Mutex.new
          @feeders = []
        end

        # Yields what to give a program. What is typed could not be the same each time, so a terminal gives nothing.
        def offer
          return yield File::NULL if $stdin.tty?

          reader, writer = IO.pipe
          @feeders << Thread.new { feed(writer) }
          yield reader
        ensure
          reader&.close
        end

        # Once the programs have ended.
        def withdraw = @lock.synchronize { @feeders.each(&:kill).each(&:join).clear }

        private

        def feed(writer)
          offset = 0
          while (chunk = chunk_at(offset))
            offset += writer.write(chunk)
          end
        rescue Errno::EPIPE
          nil
        ensure
          writer.close
        end

        # Empty while none has come, and nil at the end.
        def chunk_at(offset)
          $stdin.wait_readable(0.05) if offset == @spool.size && !@has_ended
          @lock.synchronize do
            take_more if offset == @spool.size && !@has_ended
            offset < @spool.size ? @spool.pread(CHUNK, offset) : ("" unless @has_ended)
          end
        end

        def take_more
          chunk = $stdin.wait_readable(0) ? read : ""
          chunk ? @spool.write(chunk) : @has_ended = true
        end

        def read
          $stdin.sysread(CHUNK)
        rescue IOError, SystemCallError
          nil
        end
      end
    end
  end
end
