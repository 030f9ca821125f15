# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Names the parts of a library's work that a stack does not tell apart: tasks, initializers, factories,
    # hosts and associations. It reads instance variables, and calls none of the program's methods.
    module Sections
      ASSOCIATION = "ActiveRecord::Associations::Association"
      # For each class, the method that runs one, and the one here that begins its section.
      METHODS = {
        "Rake::Task" => %i[execute task], "Rails::Initializable::Initializer" => %i[run initializer],
        "FactoryBot::FactoryRunner" => %i[run factory], "Net::HTTP" => %i[request host],
        ASSOCIATION => %i[find_target association]
      }.freeze
      LOCATION = Proc.instance_method(:source_location)

      class << self
        def names = METHODS.keys

        def watch(watch, name, owner)
          method, kind = METHODS.fetch(name)
          watch.on_method(owner, method, :call, :return) do |event|
            event.event == :call ? __send__(kind, event.self) : Native.end_section
          end
        end

        private

        def task(task)
          Native.begin_section(:task, Native.variable(task, :@name), *location(Native.variable(task, :@actions)&.first))
        end

        def initializer(step)
          Native.begin_section(:initializer, Native.variable(step, :@name), *location(Native.variable(step, :@block)))
        end

        def factory(runner) = Native.begin_section(:factory, Native.variable(runner, :@name), nil, nil)

        def host(http) = Native.begin_section(:host, Native.variable(http, :@address), nil, nil)

        def association(association)
          Native.begin_section(:association, Associations.name(Native.variable(association, :@reflection)), nil, nil)
        end

        def location(block) = (LOCATION.bind_call(block)&.first(2) if Proc === block) || [nil, nil] # rubocop:disable Style/CaseEquality
      end
    end
  end
end
