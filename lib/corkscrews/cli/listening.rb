# frozen_string_literal: true

module Corkscrews
  module CLI
    # Tells from /proc whether a program listens, without connecting to it.
    module Listening
      TCP_LISTEN = "0A"
      UNIX_ACCEPTS = "00010000"

      module_function

      # The process itself, or any that it has started.
      def within?(pid)
        sockets = listening_sockets
        family(pid).any? do |member|
          Dir.glob("/proc/#{member}/fd/*").any? { |link| sockets.include?(quietly { File.readlink(link) }) }
        end
      end

      def family(pid)
        children = Dir.glob("/proc/#{pid}/task/*/children").flat_map { |list| quietly { File.read(list) }.to_s.split }
        [pid, *children.flat_map { |child| family(child) }]
      end

      def listening_sockets
        rows = ->(table) { quietly { File.readlines("/proc/net/#{table}", mode: "rb") }.to_a.map(&:split) }
        tcp = %w[tcp tcp6].flat_map(&rows).filter_map { |row| row[9] if row[3] == TCP_LISTEN }
        unix = rows.call("unix").filter_map { |row| row[6] if row[3] == UNIX_ACCEPTS }
        (tcp + unix).map { |inode| "socket:[#{inode}]" }
      end

      # A process can end, or close a descriptor, at any time.
      def quietly
        yield
      rescue SystemCallError
        nil
      end
    end
  end
end
