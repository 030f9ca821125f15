# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Names the parts of a library's work that a stack does not tell apart: tasks, initializers, factories,
    # hosts and associations. It reads instance variables, and calls none of the program's methods.
    module Sections
      ASSOCIATION = "ActiveRecord::Associations::Association"
      # For each class, the method that runs one, and the one here that names it.
      METHODS = {
        "Rake::Task" => %i[execute task], "Rails::Initializable::Initializer" => %i[run initializer],
        "FactoryBot::FactoryRunner" => %i[run factory], "Net::HTTP" => %i[request host]
      }.freeze
      LOCATION = Proc.instance_method(:source_location)

      class << self
        def names = [*METHODS.keys, ASSOCIATION]

        def watch(watch, name, owner)
          return watch_associations(watch, owner) if name == ASSOCIATION

          method, kind = METHODS.fetch(name)
          watch.on_method(owner, method, :call, :return) do |event|
            event.event == :call ? Native.begin_section(kind, *__send__(kind, event.self)) : Native.end_section
          end
        end

        private

        # The end comes first, or a load that ran between the two would stay open.
        def watch_associations(watch, owner)
          associations = Native::Associations.new
          watch.on_method(owner, :find_target, :return) { Native.end_section }
          watch.on_method(owner, :find_target, :call) { |event| associations.begin_load(event.self) }
        end

        def task(task) = [Native.variable(task, :@name), *location(Native.variable(task, :@actions)&.first)]

        def initializer(step) = [Native.variable(step, :@name), *location(Native.variable(step, :@block))]

        def factory(runner) = [Native.variable(runner, :@name), nil, nil]

        def host(http) = [Native.variable(http, :@address), nil, nil]

        def location(block) = (LOCATION.bind_call(block)&.first(2) if Proc === block) || [nil, nil] # rubocop:disable Style/CaseEquality
      end
    end
  end
end
