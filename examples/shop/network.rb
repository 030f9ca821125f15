# frozen_string_literal: true

# Puts Redis 3 ms away, as it is in production and is not on one machine.

require "socket"

def relay(from, to, delay)
  loop { from.readpartial(65_536).then { |bytes| sleep(delay) && to.write(bytes) } }
rescue IOError, SystemCallError
  to.close
end

trap("TERM") { exit }
near, far = ARGV
Socket.unix_server_loop(near) do |client, _|
  server = UNIXSocket.new(far)
  Thread.new { relay(client, server, 0.003) }
  Thread.new { relay(server, client, 0) }
end
