# frozen_string_literal: true

# Requests that queue for a lock: their latency is what is measured, and idle time is no part of it.
require_relative "support"

lock = Mutex.new
Array.new(3) do
  Thread.new do
    while Truth.running?
      Truth.span do
        lock.synchronize do
          sleep Truth.cost(:store, 0.003) # wait: store
        end
        n = Truth.cost(:answer, 60_000); n -= 1 while n > 0 # line: answer
      end
      sleep 0.002
    end
  end
end.each(&:join)
