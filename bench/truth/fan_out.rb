# frozen_string_literal: true

# Each request asks two services at once, from threads of its own, and then merges their answers.
require_relative "support"

while Truth.running?
  prices = Thread.new do
    sleep Truth.cost(:prices, 0.008) # wait: prices
  end
  stock = Thread.new do
    sleep Truth.cost(:stock, 0.005) # wait: stock
  end
  [prices, stock].each(&:join)
  n = Truth.cost(:merge, 120_000); n -= 1 while n > 0 # line: merge
  Truth.done
end
