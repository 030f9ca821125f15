# frozen_string_literal: true

require "io/wait"
require "socket"

module Corkscrews
  module CLI
    class Attach
      # To one process that listens. The process records until this hangs up, or is killed.
      class Connection
        # In seconds. Its thread has to get the GVL.
        PATIENCE = 15

        attr_reader :pid, :command

        # Nil if the process does not listen.
        def self.to(pid)
          socket = UNIXSocket.new(Native.attach_address(pid))
          is_genuine = Native.peer_pid(socket.fileno)&.then { _1 == pid }
          is_genuine = Process.euid.zero? || socket.getpeereid.first == Process.euid if is_genuine.nil?
          is_genuine ? new(pid, socket) : socket.close
        rescue Errno::ECONNREFUSED, Errno::ECONNRESET, Errno::ENOENT, Errno::EACCES
          nil
        end

        def initialize(pid, socket)
          @pid = pid
          @socket = socket
        end

        def greet(deadline)
          _, version, @user, @command = hear(deadline).split(" ", 4)
          refuse("it has Corkscrews #{version}, and this is #{VERSION}") unless version == VERSION
        end

        def start(coordinator)
          coordinator.admit(Integer(@user)) unless [0, Process.euid].include?(Integer(@user))
          @socket.puts(coordinator.request)
          hear(Native.now + PATIENCE)
        rescue Errno::EPIPE, Errno::ECONNRESET
          refuse("it has ended")
        end

        def open? = !@socket.closed? && !@socket.wait_readable(0)

        def hang_up = @socket.closed? || @socket.close_write

        # The process closes its end once it has sent all that it has.
        def await_end(deadline)
          nil until @socket.closed? || @socket.wait_readable(0.25) || Native.now > deadline || Native.stopped?(@pid)
        ensure
          @socket.close
        end

        private

        def hear(deadline)
          until @socket.wait_readable(0.1)
            refuse("it is stopped") if Native.stopped?(@pid)
            refuse("it does not answer: is it in a long native call?") if Native.now > deadline
          end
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
