# frozen_string_literal: true

# Eight clients share three permits to call a service.
require_relative "../support"

permits = Queue.new(Array.new(3))
Array.new(8) do
  Thread.new do
    while Truth.running?
      sleep Truth.cost(:think, 0.01) # wait: think
      permits.pop
      n = Truth.cost(:sign, 30_000); n -= 1 while n > 0 # line: sign
      sleep Truth.cost(:call, 0.008) # wait: call
      permits << nil
      Truth.done
    end
  end
end.each(&:join)
