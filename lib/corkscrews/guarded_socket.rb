# frozen_string_literal: true

require "socket"

module Corkscrews
  # A socket in a program that may close any descriptor, so it is used only while that still leads to it.
  class GuardedSocket
    def initialize(socket)
      copy = Native.high_copy(socket.fileno)
      @socket = copy ? socket.class.for_fd(copy).tap { socket.close } : socket
      @socket.autoclose = false
      @inode = @socket.stat.ino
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
