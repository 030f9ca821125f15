# frozen_string_literal: true

module Corkscrews
  # One or more recordings on disk, of one kind.
  class Recording
    attr_reader :paths

    def initialize(*paths)
      raise UsageError, "name at least one recording" if paths.empty?

      @paths = paths.map { |path| File.expand_path(path) }
    end

    def path = paths.first

    # :causal, :trace, :sample or :gc.
    def kind = paths.map { |path| Native.kind_of_recording(path).to_sym }.first

    # Writes a report to `out`, and returns `out`. docs/reports.md lists formats and options.
    def report(out = $stdout, format: :text, **options)
      out << Native.report(paths, { format: format, directory: Dir.pwd, **options })
    end
  end
end
