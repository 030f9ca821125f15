# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Makes jobs a progress point. Each goes by the outermost class that is not a queue's own wrapper.
    module Jobs
      # For each class, the method that runs a job, and the variable that holds its error.
      METHODS = {
        "Sidekiq::JobRetry" => %i[local e], "Sidekiq::Processor" => %i[execute_job e],
        "ActiveJob::Execution" => %i[perform_now exception]
      }.freeze
      WRAPPER = /\A(?:ActiveJob::QueueAdapters::|Sidekiq::ActiveJob::)/
      RUNNER = %r{/(?:solid_queue|good_job|delayed|resque|shoryuken|karafka|que|sneakers|sidekiq)/}

      class << self
        def names = METHODS.keys

        def watch(watch, name, owner)
          method, error = METHODS[name]
          watch.on_method(owner, method, :call, :return) do |event|
            next leave(*Watch.locals(event, error)) if event.event == :return

            enter(method == :perform_now ? event.self : Watch.argument(event))
          end
        end

        private

        def enter(job)
          unit = Units.enter(:jobs)
          # An error counts only if it is the job's own, and not that of one which it ran and survived.
          unit.status = unit.depth if unit.subject.nil?
          unit.subject ||= Native.name_of_class(job).then { |name| name unless name&.match?(WRAPPER) }
          Native.note_server if unit.depth == 1 && Units.outermost?(:jobs) && runner?
        end

        def runner?
          return @is_runner unless @is_runner.nil?

          @is_runner = !Examples.begun? && caller_locations.any? { |place| place.path&.match?(RUNNER) }
        end

        def leave(error)
          Units.current(:jobs)&.then { |unit| unit.has_failed = true if error && unit.depth <= unit.status }
          Units.leave(:jobs) do |unit|
            Native.finish_unit(:jobs, unit.subject, unit.began, unit.has_failed == true, nil)
          end
        end
      end
    end
  end
end
