# frozen_string_literal: true

module Corkscrews
  module Automatic
    # The requests, jobs and examples that a fiber is in. Several hooks can see the same one, and the
    # outermost begins and ends it.
    module Units
      KEYS = { requests: :corkscrews_request, jobs: :corkscrews_job, examples: :corkscrews_example }.freeze
      # A request's `subject` is its env, a job's its class and an example's its name and place.
      Open = Struct.new(:began, :depth, :round, :fiber, :subject, :status, :has_failed, :body)

      class << self
        def within?(whole) = !current(whole).nil?

        # ActionController::Live copies a fiber's variables to another thread.
        def current(whole)
          unit = Thread.current[KEYS[whole]]
          unit if open?(unit) && unit.fiber.equal?(Fiber.current)
        end

        def enter(whole)
          unit = current(whole)
          unit ||= Thread.current[KEYS[whole]] = Open.new(Native.begin_unit(whole), 0, Automatic.round, Fiber.current)
          Admission.enter if (unit.depth += 1) == 1 && outermost?(whole)
          unit
        end

        # Yields the unit if this ends it, and it is being counted. A body can be sent by another fiber.
        def leave(whole, unit = current(whole))
          return unless open?(unit) && (unit.depth -= 1).zero?

          Thread.current[KEYS[whole]] = nil if Thread.current[KEYS[whole]].equal?(unit)
          Admission.leave if outermost?(whole)
          yield unit if unit.began
        end

        # A job can run inside a request, or either inside a test.
        def outermost?(whole) = KEYS.each_key.none? { |other| other != whole && within?(other) }

        private

        def open?(unit) = !unit.nil? && unit.round == Automatic.round && unit.depth.positive?
      end
    end
  end
end
