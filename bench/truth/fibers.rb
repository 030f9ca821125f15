# frozen_string_literal: true

# One thread, whose scheduler merges the waits of all its fibers into one poll.
require_relative "scheduler"
require_relative "support"

Fiber.set_scheduler(Scheduler.new)
connection = Mutex.new
3.times do
  Fiber.schedule do
    while Truth.running?
      sleep Truth.cost(:lookup, 0.004) # wait: lookup
      connection.synchronize do
        sleep Truth.cost(:commit, 0.004) # wait: commit
        n = Truth.cost(:encode, 60_000); n -= 1 while n > 0 # line: encode
      end
      Truth.done
    end
  end
end
Fiber.set_scheduler(nil)
