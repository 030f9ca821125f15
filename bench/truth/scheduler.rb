# frozen_string_literal: true

# A small fiber scheduler over IO.select.
class Scheduler
  Wait = Struct.new(:deadline, :io, :events)

  def initialize
    @waits = {}
    @unblocked = []
  end

  def fiber(&) = Fiber.new(&).tap(&:resume)

  def kernel_sleep(seconds = nil) = block(nil, seconds)

  def block(_blocker, timeout = nil) = suspend(Wait.new(timeout && (now + timeout)))

  def unblock(_blocker, fiber) = @unblocked << fiber

  def io_wait(io, events, timeout) = suspend(Wait.new(timeout && (now + timeout), io, events))

  def close
    until @waits.empty?
      ready = poll
      @waits.to_a.each { |fiber, wait| wake(fiber, wait, ready) }
    end
  end

  private

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def suspend(wait)
    @waits[Fiber.current] = wait
    Fiber.yield
  ensure
    @waits.delete(Fiber.current)
  end

  def poll
    waits = @waits.values
    deadline = @unblocked.empty? ? waits.filter_map(&:deadline).min : 0
    ios = [IO::READABLE, IO::WRITABLE].map { |event| waits.select { |wait| wait.events&.anybits?(event) }.map(&:io) }
    IO.select(*ios, nil, deadline && [deadline - now, 0].max).to_a.flatten
  end

  def wake(fiber, wait, ready)
    return fiber.resume(true) if @unblocked.delete(fiber)
    return fiber.resume(wait.events) if ready.include?(wait.io)

    fiber.resume(false) if wait.deadline && wait.deadline <= now
  end
end
