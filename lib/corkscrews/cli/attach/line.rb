# frozen_string_literal: true

require "io/wait"
require_relative "../../door"

module Corkscrews
  module CLI
    class Attach
      # The line to one process that listens. The process records until this hangs up, or is killed.
      class Line
        # In seconds. Its thread has to get the GVL.
        PATIENCE = 15

        # Nil if the process does not listen.
        def self.to(pid)
          socket = UNIXSocket.new(Door.address(pid))
          Door.peer(socket).first == pid ? new(pid, socket) : socket.close
        rescue Errno::ECONNREFUSED, Errno::ECONNRESET
          nil
        end

        def initialize(pid, socket)
          @pid = pid
          @socket = socket
          version, @user = hear.split.drop(1)
          refuse("it has Corkscrews #{version}, and this is #{VERSION}") unless version == VERSION
        end

        def start(coordinator)
          coordinator.admit(Integer(@user)) unless [0, Process.euid].include?(Integer(@user))
          @socket.puts(coordinator.request)
          hear
        rescue Errno::EPIPE, Errno::ECONNRESET
          refuse("it has ended")
        end

        def open? = !@socket.closed? && !@socket.wait_readable(0)

        def hang_up = @socket.closed? || @socket.close_write

        # The process closes its end once it has sent all that it has.
        def await_end(seconds)
          @socket.wait_readable(seconds) unless @socket.closed?
        ensure
          @socket.close
        end

        private

        def hear
          refuse("it does not answer: is it stopped, or in a long native call?") unless @socket.wait_readable(PATIENCE)
          answer = @socket.gets(4096, chomp: true)&.scrub or refuse("it has ended")
          answer.start_with?("refused ") ? refuse(answer.delete_prefix("refused ")) : answer
        end

        def refuse(reason)
          @socket.close
          raise Error, "cannot attach to process #{@pid}: #{reason}"
        end
      end
    end
  end
end
