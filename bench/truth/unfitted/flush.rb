# frozen_string_literal: true

# Workers share a buffer, and whoever fills it writes it out with the lock held.
require "monitor"
require_relative "../support"

buffer = [].extend(MonitorMixin)
Array.new(3) do
  Thread.new do
    while Truth.running?
      sleep Truth.cost(:fetch, 0.002) # wait: fetch
      n = Truth.cost(:format, 15_000); n -= 1 while n > 0 # line: format
      buffer.synchronize do
        next if buffer.push(true).size < 9

        sleep Truth.cost(:flush, 0.005) # wait: flush
        buffer.clear
      end
      Truth.done
    end
  end
end.each(&:join)
