# frozen_string_literal: true

module Corkscrews
  module Automatic
    # A test's name, and where it is written.
    module Examples
      class << self
        def minitest(test) = of_method(test, Watch.variable(test, :@NAME))

        def test_unit(test) = of_method(test, Watch.variable(test, :@method_name))

        def rspec(example)
          name, file, line = Watch.variable(example, :@metadata).values_at(:full_description, :absolute_file_path, :line_number)
          [name, file, line]
        end

        private

        def of_method(test, name)
          kind = Watch::CLASS.bind_call(test)
          file, line = Watch.method_in(kind, name)&.source_location
          ["#{Watch::NAME.bind_call(kind) || Watch.variable(kind, :@name)}##{name}", file && File.absolute_path(file), line]
        end
      end
    end
  end
end
