# frozen_string_literal: true

require "digest"
require "io/wait"
require "socket"

module Corkscrews
  module CLI
    class Watch
      # Answers GET on loopback. The token keeps other users of the machine out, and the check of Host
      # keeps out a page whose own name has been pointed at 127.0.0.1.
      class Server
        THREADS = 16
        # In seconds and bytes, for a request's head.
        PATIENCE = 3
        LONGEST_HEAD = 32_768
        FORBIDDEN = "Use the link that corkscrews watch printed."
        HEADERS = "Cache-Control: no-store\r\nReferrer-Policy: no-referrer\r\nX-Content-Type-Options: nosniff\r\n" \
                  "X-Frame-Options: DENY\r\nConnection: close\r\n"

        def initialize(port)
          @socket = TCPServer.new("127.0.0.1", port)
          @port = @socket.addr[1]
          @token = Random.urandom(16).unpack1("H*")
        rescue SystemCallError => e
          raise Error, "cannot serve on port #{port}: #{e.class.new.message}"
        end

        def url = "http://127.0.0.1:#{@port}/#{@token}/"

        # The block gets the path after the token, and returns a type and a body, or nil.
        def start(&pages)
          @pages = pages
          THREADS.times { Thread.new { serve(accept) until @socket.closed? } }
        end

        def stop = @socket.close

        private

        def accept
          @socket.accept
        rescue SystemCallError, IOError
          sleep(0.05) && nil
        end

        def serve(client)
          head = client && read_head(client) or return
          status, type, body = respond(head)
          client.timeout = 10 * PATIENCE
          client.write(
            "HTTP/1.1 #{status}\r\nContent-Type: #{type}\r\nContent-Length: #{body.bytesize}\r\n#{HEADERS}\r\n", body
          )
        rescue SystemCallError, IOError
          nil
        ensure
          client&.close
        end

        def read_head(client)
          head = "".b
          deadline = Native.now + PATIENCE
          until head.include?("\r\n\r\n")
            return if head.bytesize > LONGEST_HEAD || !client.wait_readable([deadline - Native.now, 0].max)

            head << client.readpartial(4096)
          end
          head
        end

        def respond(head)
          token, path = head.match(%r{\AGET /(\h*)/([\w-]*)(?:\?\S*)? HTTP/1\.[01]\r\n}n)&.captures
          return refusal("403 Forbidden", FORBIDDEN) unless local?(head) && token?(token)

          @pages.call(path)&.then { |page| ["200 OK", *page] } || refusal("404 Not Found", "There is no such page.")
        rescue UsageError, Error => e
          refusal("404 Not Found", e.message)
        end

        def local?(head)
          hosts = head.scan(/^host: *(.*?) *\r$/in).flatten
          hosts.one? && ["127.0.0.1:#{@port}", "localhost:#{@port}"].include?(hosts.first.downcase)
        end

        # By digest, so that the time of an answer tells nothing of the token.
        def token?(given) = Digest::SHA256.digest(given.to_s) == Digest::SHA256.digest(@token)

        def refusal(status, text) = [status, "text/plain; charset=utf-8", "#{text}\n"]
      end
    end
  end
end
