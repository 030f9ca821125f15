# frozen_string_literal: true

# Starts Redis, a slow network to it and Puma on loopback, loads them with wrk, and stops it all.
#
#   bin/with-servers corkscrews run -- ruby examples/shop/serve.rb [SECONDS] [WORKERS]

require "rbconfig"
require "socket"
require "tmpdir"

def await(what)
  300.times do
    return if yield

    sleep 0.1
  rescue SystemCallError
    sleep 0.1
  end
  abort "#{what} did not start"
end

def running(*command, **options)
  pid = spawn(*command, **options)
  yield
rescue Errno::ENOENT => e
  abort "#{e.message}: this example needs redis-server and wrk"
ensure
  Process.kill("TERM", pid) && Process.wait(pid) if pid
end

seconds = ARGV.fetch(0, "60")
workers = ARGV.fetch(1) { ENV.fetch("WEB_CONCURRENCY", "0") }
threads = ENV.fetch("RAILS_MAX_THREADS", "4")
port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
puma = [RbConfig.ruby, "-rpuma/cli", "-e", "Puma::CLI.new(ARGV).run", "--",
        "--silent", "-b", "tcp://127.0.0.1:#{port}", "-t", "#{threads}:#{threads}", "-w", workers,
        File.join(__dir__, "config.ru")]

def with_distant_redis(folder)
  redis, network = %w[redis network].map { |name| File.join(folder, "#{name}.sock") }
  running("redis-server", "--port", "0", "--unixsocket", redis, "--save", "", out: File::NULL) do
    # Without RUBYOPT it is outside the profile, as a real network is.
    running({ "RUBYOPT" => nil }, RbConfig.ruby, File.join(__dir__, "network.rb"), network, redis) do
      await("Redis") { File.socket?(redis) && File.socket?(network) }
      yield network
    end
  end
end

Dir.mktmpdir do |folder|
  with_distant_redis(folder) do |socket|
    running({ "REDIS_SOCKET" => socket }, *puma) do
      await("Puma") { TCPSocket.open("127.0.0.1", port) { |io| io.write("GET /products HTTP/1.0\r\n\r\n") && io.read } }
      sleep 1 unless workers == "0"
      routes = ENV.fetch("WRK_SCRIPT") { File.join(__dir__, "routes.lua") }
      # Puma 6 serves a kept-alive connection many times running, and starves the others.
      system("wrk", "-t1", "-c16", "-d#{seconds}", "-H", "Connection: close", "-s", routes, "http://127.0.0.1:#{port}",
             exception: true)
    end
  end
end
