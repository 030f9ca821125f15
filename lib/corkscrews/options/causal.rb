# frozen_string_literal: true

module Corkscrews
  class Options
    # The options that choose experiments.
    class Causal
      include Checks

      def initialize(given, command)
        @given = given
        scripts = command.select { |word| File.file?(word) }
        @folders = [Dir.pwd.b, *scripts.map { |file| File.dirname(Recording.absolute(file).b) }]
        @located = %i[line wait].flat_map { |kind| Array(given[kind]).map { |text| locate(kind, text.to_s) } }
      end

      def files = @located.map { |target| target[:file] }

      def to_h
        {
          targets: targets, speedups: speedups, progress: @given[:progress]&.to_s,
          progress_methods: method_names(:progress_method), only_watches: @given[:experiments] == false,
          choice: @given[:targets] && choice(:targets, @given[:targets], %w[lines waits both]),
          max_slowdown: @given[:max_slowdown] && number(:max_slowdown, @given[:max_slowdown], 0.1..1000)
        }
      end

      private

      def targets
        methods = method_names(:method).map { |name| { kind: :method, name: name } }
        [*@located, *methods, ({ kind: :gc } if @given[:gc])].compact.uniq
      end

      def method_names(option) = Array(@given[option]).map { |name| method_name(option, name) }.uniq

      def speedups
        words = Array(@given[:speedup]).flat_map { |list| list.to_s.empty? ? [""] : list.to_s.b.split(",", -1) }
        words.map { |word| whole_number(:speedup, word.strip.delete_suffix("%"), 0..100) }.uniq
      end

      def locate(kind, text)
        file, _, line = text.b.rpartition(":")
        refuse(kind, "like FILE:LINE", text) unless !file.empty? && line.match?(/\A[1-9]\d{0,8}\z/)
        file = File.expand_path(file) if file.start_with?("~/")
        path = @folders.map { |folder| File.absolute_path(file, folder) }.find { |found| File.file?(found) }
        raise UsageError, "--#{kind} #{text}: there is no such file" unless path

        length = File.foreach(path, mode: "rb").count
        raise UsageError, "--#{kind} #{text}: that file ends at line #{length}" if line.to_i > length

        { kind: kind, file: File.realpath(path), line: line.to_i }
      end
    end
  end
end
