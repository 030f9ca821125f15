# frozen_string_literal: true

module Corkscrews
  class Options
    # The options that choose experiments.
    class Causal
      include Checks

      # In percent.
      MAX_SLOWDOWN = 30

      # A recording may have been made elsewhere, so a report asks by the end of a path.
      def initialize(given, command, checks_files: true)
        @given = given
        @checks_files = checks_files
        scripts = command.select { |word| File.file?(word) }
        @folders = [Dir.pwd.b, *scripts.map { |file| File.dirname(Recording.absolute(file).b) }]
        @located = %i[line wait].flat_map { |kind| Array(given[kind]).map { |text| locate(kind, text.to_s) } }
      end

      def files = @located.map { |target| target[:file] }

      def to_h
        {
          targets: targets, speedups: speedups, progress: @given[:progress]&.to_s,
          progress_methods: method_names(:progress_method), only_counts: @given[:schedule] == false,
          explains: @given[:explain] == true, runs: @given.fetch(:runs, 1), is_live: @given[:live] == true,
          duration: seconds(:duration, @given[:duration], 0.001..1e6), is_replay_only: @given[:replay_only] == true,
          choice: @given[:targets] && choice(:targets, @given[:targets], %w[lines waits both]),
          max_slowdown: number(:max_slowdown, @given.fetch(:max_slowdown, MAX_SLOWDOWN), 0.1..1000)
        }
      end

      def targets
        named = { method: method_names(:method), query: texts(:query), template: texts(:template) }
        frames = named.flat_map { |kind, names| names.map { |name| { kind: kind, name: name, is_pattern: true } } }
        [*@located, *frames, ({ kind: :gc } if @given[:gc])].compact.uniq
      end

      def speedups
        words = Array(@given[:speedup]).flat_map { |list| list.to_s.empty? ? [""] : list.to_s.b.split(",", -1) }
        words.map { |word| whole_number(:speedup, word.strip.delete_suffix("%"), 0..100) }.uniq
      end

      private

      def method_names(option) = Array(@given[option]).map { |name| method_name(option, name) }.uniq

      def texts(option)
        Array(@given[option]).map do |given|
          text = given.is_a?(Regexp) ? pattern(option, given) : given.to_s
          text.b.strip.empty? ? refuse(option, "some text", text) : text
        end
      end

      def locate(kind, text)
        file, _, line = text.b.rpartition(":")
        refuse(kind, "like FILE:LINE", text) unless !file.empty? && line.match?(/\A[1-9]\d{0,8}\z/)
        file = File.expand_path(file) if file.start_with?("~/")
        path = @folders.map { |folder| File.absolute_path(file, folder) }.find { |found| File.file?(found) }
        check_file(kind, text, path, line) if @checks_files
        { kind: kind, file: path ? File.realpath(path) : file, line: line.to_i }
      end

      def check_file(kind, text, path, line)
        raise UsageError, "--#{kind} #{text}: there is no such file" unless path

        length = File.foreach(path, mode: "rb").count
        raise UsageError, "--#{kind} #{text}: that file ends at line #{length}" if line.to_i > length
      end
    end
  end
end
