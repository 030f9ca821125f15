# frozen_string_literal: true

require "socket"

module Corkscrews
  # A socket between `attach` and a process. It has an abstract name, so it is no port and leaves no file.
  # The program may close any descriptor, so one is used only while it still leads to the same socket.
  class Door
    # A program's new files get the lowest free numbers.
    HIGH_DESCRIPTOR = 200
    F_DUPFD_CLOEXEC = 1030

    # Containers that share a network can each have a process with this id.
    def self.address(pid) = "\0corkscrews/#{File.stat("/proc/self/ns/pid").ino}/#{pid}"

    # The process and the user at the other end, as the kernel knows them.
    def self.peer(socket) = socket.getsockopt(:SOCKET, :PEERCRED).unpack("II")

    def initialize(socket)
      least = [HIGH_DESCRIPTOR, Process.getrlimit(:NOFILE).first / 2].min
      @socket = socket.class.for_fd(socket.fcntl(F_DUPFD_CLOEXEC, least))
      @socket.autoclose = false
      @inode = @socket.stat.ino
    ensure
      socket.close
    end

    def socket = own? ? @socket : raise(IOError, "the program has closed the socket")

    def close
      return unless own?

      @socket.autoclose = true
      @socket.close
    end

    def own?
      @socket.stat.ino == @inode
    rescue IOError, SystemCallError
      false
    end
  end
end
