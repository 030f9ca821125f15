# frozen_string_literal: true

# Threads ask a service over TCP, as they would a database. It is not profiled, and is never short of threads.
# THREADS, TRIPS (for each request), PIECES (of each reply) and TLS vary it.
require "openssl"
require "socket"
require_relative "support"

THREADS, TRIPS, PIECES = { "THREADS" => 4, "TRIPS" => 1, "PIECES" => 1 }.map { |name, usual| ENV[name]&.to_i || usual }
SERVICE = <<~RUBY.freeze
  listener = TCPServer.new("127.0.0.1", 0)
  $stdout.syswrite("\#{listener.addr[1]}\\n")
  context = OpenSSL::SSL::SSLContext.new.tap { _1.ciphers = "aNULL:@SECLEVEL=0"; _1.max_version = :TLS1_2 }
  Array.new(#{THREADS}) do
    Thread.new(listener.accept) do |peer|
      peer.setsockopt(:TCP, :NODELAY, true)
      peer = OpenSSL::SSL::SSLSocket.new(peer, context).accept if ENV["TLS"]
      peer.each_line { |time| #{PIECES}.downto(1) { sleep(Float(time) / #{PIECES}) && peer.write(_1 == 1 ? "ok\\n" : "..") } }
    end
  end.each(&:join)
RUBY

def connect(port)
  socket = TCPSocket.new("127.0.0.1", port)
  return socket unless ENV["TLS"]

  context = OpenSSL::SSL::SSLContext.new.tap { _1.ciphers = "aNULL:@SECLEVEL=0" }
  OpenSSL::SSL::SSLSocket.new(socket, context).tap { _1.sync_close = true }.connect
end

port = Integer(IO.popen({ "RUBYOPT" => nil }, [RbConfig.ruby, "-rsocket", "-ropenssl", "-e", SERVICE]).gets)
Array.new(THREADS) do
  Thread.new(connect(port)) do |socket|
    while Truth.running?
      TRIPS.times do
        socket.write("#{Truth.cost(:lookup, 0.02) / TRIPS}\n")
        socket.gets # wait: lookup
      end
      n = Truth.cost(:render, 400_000) / THREADS; n -= 1 while n > 0 # line: render
      Truth.done
    end
    socket.close
  end
end.each(&:join)
