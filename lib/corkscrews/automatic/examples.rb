# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Makes tests a progress point, each with its name and where it is written.
    module Examples
      # For each class, the variable that holds the name of the test's method.
      NAMES = { "Minitest::Test" => :@NAME, "Test::Unit::TestCase" => :@method_name,
                "RSpec::Core::Example" => nil }.freeze

      class << self
        def names = NAMES.keys

        def watch(watch, name, owner)
          watch.on_method(owner, :run, :call, :return) do |event|
            event.event == :call ? enter(event.self, NAMES[name]) : leave
          end
        end

        # What a suite's servers and workers do is part of the suite.
        def begun? = @has_begun == true

        private

        def enter(test, variable)
          @has_begun = true
          unit = Units.enter(:examples)
          unit.subject ||= []
          unit.subject = variable ? of_method(test, variable) : of_rspec(test) if unit.depth == 1
        end

        def leave
          Units.leave(:examples) { |unit| Native.finish_example(unit.began, *unit.subject.values_at(0, 1, 2)) }
        end

        def of_rspec(example)
          Native.variable(example, :@metadata).values_at(:full_description, :absolute_file_path, :line_number)
        end

        def of_method(test, variable)
          kind = Watch::CLASS.bind_call(test)
          name = Native.variable(test, variable)
          file, line = Watch.method_in(kind, name)&.source_location
          ["#{Native.name_of(kind) || Native.variable(kind, :@name)}##{name}", file && File.absolute_path(file),
           line]
        end
      end
    end
  end
end
