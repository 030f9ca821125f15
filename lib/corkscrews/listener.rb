# frozen_string_literal: true

require "io/wait"
require_relative "../corkscrews"
require_relative "door"

module Corkscrews
  # Answers `corkscrews attach`. It greets with "ready VERSION USER" or "refused REASON", reads one
  # request, answers it, and records until the other end hangs up.
  module Listener
    LONGEST_REQUEST = 1 << 20
    BUSY = "refused it is being recorded already"

    # Ruby's own hook for forks.
    module Forks
      def _fork = super.tap { |pid| Listener.reopen if pid.zero? }
    end

    @doors = []
    @guest = nil

    class << self
      def start
        Process.singleton_class.prepend(Forks)
        Patch.new(Process.singleton_class, :daemon) { |_, &original| original.call.tap { reopen } }
        reopen
      end

      # A child has its parent's sockets, and none of its threads.
      def reopen
        return if @pid == Process.pid

        @pid = Process.pid
        @doors.each(&:close).clear
        Host.own_thread { see_recording_out } if @guest
        open_door
        Host.own_thread { listen }
      rescue SystemCallError, ThreadError => e
        Native.warn("process #{Process.pid} cannot listen for attach: #{e.class}")
      end

      private

      def listen
        loop do
          open_door unless @door.own?
          answer_call
        rescue IOError, SystemCallError, ThreadError
          sleep 1 # The program has closed the socket, or has no descriptor left.
        end
      end

      def open_door
        @doors.delete(@door)
        @door = keep(UNIXServer.new(Door.address(Process.pid)))
      end

      def answer_call
        @door.socket.wait_readable
        socket = @door.socket.accept_nonblock(exception: false)
        welcome(keep(socket)) unless socket == :wait_readable
      end

      def keep(socket) = Door.new(socket).tap { |door| @doors << door }

      def welcome(door)
        is_allowed = [0, Process.euid].include?(Door.peer(door.socket).last)
        return dismiss(door, "refused only its own user, or root, may attach") unless is_allowed
        return dismiss(door, BUSY) if @guest || Native.recording?

        @guest = door
        Host.own_thread { serve(door) }
      end

      def serve(door)
        door.socket.puts("ready #{VERSION} #{Process.euid}")
        request = door.socket.gets(LONGEST_REQUEST, chomp: true)
        record(door, request) if request
      rescue IOError, SystemCallError
        nil
      rescue StandardError => e
        failure = "refused #{e.message}"
      ensure
        @guest = nil
        dismiss(door, failure)
      end

      def record(door, request)
        return door.socket.puts(BUSY) if Native.recording?

        begin
          Host.attach(request)
          door.socket.puts("recording")
          nil until door.socket.wait_readable(1) || !Native.recording?
        ensure
          Host.detach
        end
      end

      # A fork is recorded too, and leaves by itself when the recording ends.
      def see_recording_out
        sleep 0.1 while Native.recording?
        Host.detach
        @guest = nil
      end

      def dismiss(door, message)
        door.socket.write_nonblock("#{message}\n", exception: false) if message
      rescue IOError, SystemCallError
        nil
      ensure
        @doors.delete(door)&.close
      end
    end
  end
end
