# frozen_string_literal: true

module Corkscrews
  module Automatic
    # A live trial of fewer threads: while one runs, only so many requests or jobs are let in at once.
    module Admission
      # A trial's end wakes nobody, so a thread looks again this often, in seconds.
      PATIENCE = 0.05

      @inside = {}.compare_by_identity
      @vacancies = Thread::Queue.new

      class << self
        # Under a fiber scheduler, the wait would switch fibers where the program does not.
        def enter
          @vacancies.pop(timeout: PATIENCE) while full? && Fiber.scheduler.nil?
          @inside[Thread.current] = true
        end

        def leave
          @inside.delete(Thread.current)
          @vacancies.push(true) if @vacancies.num_waiting.positive?
        end

        def reset = @inside.clear

        private

        def full? = Native.thread_limit&.then { |limit| @inside.keep_if { |thread, _| thread.alive? }.size >= limit }
      end
    end
  end
end
