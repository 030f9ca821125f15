# frozen_string_literal: true

module Corkscrews
  class Rack
    # A response body that says when it has been sent.
    class Body
      # Returns the response of `request`, and calls the block once: when the request raises, when
      # its body is closed, or at once if the body is ready, since servers are quicker with those.
      # The block gets the status, which is nil if there was no response.
      def self.after(request, &finished)
        response = request.call
        status, _, body = response if response.is_a?(Array)
        return response if body.nil? || body.is_a?(Array)

        streaming = [status, response[1], new(body, -> { finished.call(status) })]
      ensure
        yield status unless streaming
      end

      def initialize(body, finished)
        @body = body
        @finished = finished
      end

      def close
        @body.close if @body.respond_to?(:close)
      ensure
        finish
      end

      private

      def finish
        finished = @finished
        @finished = nil
        finished&.call
      end

      def respond_to_missing?(name, include_all = false) = name != :to_str && @body.respond_to?(name, include_all)

      # Rack has `to_ary` close a body.
      def method_missing(name, ...)
        name == :to_str ? super : @body.__send__(name, ...)
      ensure
        finish if name == :to_ary && @body.respond_to?(:to_ary)
      end
    end
  end
end
