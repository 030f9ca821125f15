# frozen_string_literal: true

require "io/wait"
require_relative "../corkscrews"
require_relative "guarded_socket"

module Corkscrews
  # Answers `corkscrews attach`. It greets with "ready VERSION USER COMMAND" or "refused REASON", reads
  # one request, answers it, and records until the other end hangs up.
  module Listener
    LONGEST_REQUEST = 1 << 20
    # In seconds, for a client that says nothing.
    PATIENCE = 20
    BUSY = "refused it is being recorded already"

    # Ruby's own hook for forks.
    module Forks
      def _fork = super.tap { |pid| Listener.reopen if pid.zero? }
    end

    @sockets = []
    @client = nil

    class << self
      def start
        @command = Native.describe_command([$PROGRAM_NAME, *ARGV]).b.delete("\r\n")
        Process.singleton_class.prepend(Forks)
        Patch.new(Process.singleton_class, :daemon) { |_, &original| original.call.tap { reopen } }
        at_exit { remove_file }
        reopen
      end

      # A child has its parent's sockets, and none of its threads.
      def reopen
        return if @pid == Process.pid

        @pid = Process.pid
        @sockets.each(&:close).clear
        Host.own_thread { see_recording_out } if @client
        open_server
        Host.own_thread { listen }
      rescue StandardError => e
        Native.warn("process #{Process.pid} cannot listen for attach: #{e.class}")
      end

      private

      def listen
        loop do
          open_server unless @server.own?
          answer_call
        rescue IOError, SystemCallError, ThreadError
          Native.sleep(1.0) # The program has closed the socket, or has no descriptor left.
        end
      end

      def open_server
        @sockets.delete(@server)
        remove_file
        @server = keep(UNIXServer.new(Native.attach_address(Process.pid)))
      end

      # Where sockets have no abstract names, an earlier process with this id may have left its own.
      def remove_file
        address = Native.attach_address(Process.pid)
        File.delete(address) if address.start_with?("/") && File.socket?(address)
      rescue SystemCallError
        nil
      end

      def answer_call
        @server.socket.wait_readable
        socket = @server.socket.accept_nonblock(exception: false)
        welcome(keep(socket)) unless socket == :wait_readable
      end

      def keep(socket) = GuardedSocket.new(socket).tap { |guarded| @sockets << guarded }

      def welcome(client)
        is_allowed = [0, Process.euid].include?(client.socket.getpeereid.first)
        return dismiss(client, "refused only its own user, or root, may attach") unless is_allowed
        return dismiss(client, BUSY) if @client || Native.recording?

        @client = client
        Host.own_thread { serve(client) }
      end

      def serve(client)
        client.socket.timeout = PATIENCE
        client.socket.puts("ready #{VERSION} #{Process.euid} #{@command}")
        request = client.socket.gets(LONGEST_REQUEST, chomp: true)
        record(client, request) if request
      rescue IOError, SystemCallError
        nil
      rescue StandardError => e
        failure = "refused #{e.is_a?(Error) ? e.message : e.class}"
      ensure
        @client = nil
        dismiss(client, failure)
      end

      def record(client, request)
        return client.socket.puts(BUSY) if Native.recording?

        begin
          Host.attach(request)
          client.socket.puts("recording")
          nil until client.socket.wait_readable(1) || !Native.recording?
        ensure
          Host.detach
        end
      end

      # A fork is recorded too, and leaves by itself when the recording ends.
      def see_recording_out
        Native.sleep(0.1) while Native.recording?
        Host.detach
        @client = nil
      end

      def dismiss(client, message)
        client.socket.write_nonblock("#{message}\n", exception: false) if message
      rescue IOError, SystemCallError
        nil
      ensure
        @sockets.delete(client)&.close
      end
    end
  end
end
