# frozen_string_literal: true

module Corkscrews
  class Options
    # Turns what a user gave into a value, or says what is wrong with it.
    module Checks
      module_function

      def number(name, given, range)
        value = Float(given, exception: false)
        return value if value&.finite? && range.cover?(value)

        low, high = [range.begin, range.end].map { |bound| bound && bound == bound.to_i ? bound.to_i : bound }
        refuse(name, high ? "a number from #{low} to #{high}" : "a number of #{low} or more", given)
      end

      def whole_number(name, given, range)
        value = Integer(given.to_s, 10, exception: false)
        return value if value && range.cover?(value)

        refuse(name, "a whole number from #{range.min} to #{range.max}", given)
      end

      def choice(name, given, choices)
        choices.map(&:to_s).include?(given.to_s) ? given.to_s : refuse(name, "one of #{choices.join(", ")}", given)
      end

      def method_name(name, given)
        given.to_s.b.match?(/\A[^#.]+[#.]./n) ? given.to_s : refuse(name, "like 'Owner#name' or 'Owner.name'", given)
      end

      # In nanoseconds.
      def seconds(name, given, range) = given && (number(name, given, range) * 1e9).round

      def pattern(name, given)
        text = given.is_a?(Regexp) ? with_flags(given) : given.to_s
        Regexp.new(text.dup.force_encoding(Encoding::UTF_8)).source
      rescue RegexpError => e
        refuse(name, "a regular expression (#{e.message})", given)
      end

      def with_flags(regexp)
        flags = { "i" => Regexp::IGNORECASE, "x" => Regexp::EXTENDED }.select { |_, bit| regexp.options.anybits?(bit) }
        flags.empty? ? regexp.source : "(?#{flags.keys.join})#{regexp.source}"
      end

      def refuse_unknown(given, known)
        unknown = (given.keys - known).first
        raise UsageError, "unknown option #{unknown}: use #{known.join(", ")}" if unknown
      end

      def refuse(name, wanted, given)
        raise UsageError, "--#{name.to_s.tr("_", "-")} must be #{wanted}, not #{given.to_s.inspect}"
      end
    end
  end
end
