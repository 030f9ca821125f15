# frozen_string_literal: true

require "optparse"

module Corkscrews
  module CLI
    # Reads a command's flags into a hash. A flag whose text ends in "(repeats)" collects its values.
    class Flags
      def initialize(usage, flags, examples)
        @values = {}
        @parser = OptionParser.new("Usage: corkscrews #{usage}\n\n", 28, "  ")
        flags.each { |flag, text| define(flag, text) }
        @parser.on("-h", "--help", "show this") { throw :done, CLI.show(@parser.help) }
        @parser.version = VERSION
        @parser.separator("\nExamples:\n#{examples.map { |example| "  corkscrews #{example}" }.join("\n")}")
      end

      # Flags end at the first other word, which starts the program's own command line.
      def before_command(arguments) = read(:order, arguments)

      def anywhere(arguments) = read(:permute, arguments)

      private

      def define(flag, text)
        name = flag[/--(?:\[no-\]|no-)?([\w-]+)/, 1].tr("-", "_").to_sym
        @parser.on(*flag.split(", "), text) do |value|
          value = as_given(value) if value.is_a?(String)
          text.end_with?("(repeats)") ? (@values[name] ||= []) << value : @values[name] = value
        end
      end

      def as_given(bytes) = bytes.dup.force_encoding(Encoding.default_external)

      # As bytes, because the parser's patterns refuse a word that is not valid text.
      def read(style, arguments)
        rest = @parser.public_send(style, arguments.map(&:b))
        [@values, rest.map { |word| as_given(word) }]
      rescue OptionParser::ParseError => e
        raise UsageError, e.message.lines.first.chomp
      end
    end
  end
end
