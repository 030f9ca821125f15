# frozen_string_literal: true

# Three stages, with short queues between them.
require_relative "support"

read, parsed = Array.new(2) { SizedQueue.new(4) }
Thread.new do
  while Truth.running?
    sleep Truth.cost(:read, 0.002) # wait: read
    read << true
  end
  read.close
end
Thread.new do
  while read.pop
    n = Truth.cost(:parse, 40_000); n -= 1 while n > 0 # line: parse
    parsed << true
  end
  parsed.close
end
while parsed.pop
  sleep Truth.cost(:write, 0.003) # wait: write
  Truth.done
end
