# frozen_string_literal: true

module Corkscrews
  # One or more recordings on disk, of one kind.
  class Recording
    def initialize(*paths)
      raise UsageError, "name at least one recording" if paths.empty?

      @given = paths.map { |path| Recording.absolute(path) }
    end

    def paths = Recording.files(@given)

    def path = @given.first

    # :causal, :trace, :sample, :gc or :memory.
    def kind = paths.map { |path| Native.kind_of_recording(path).to_sym }.first

    # Writes a report to `out`, and returns `out`. docs/reports.md lists formats and options.
    def report(out = $stdout, **options)
      text = Native.report(paths, Options::Report.new(options, (out unless out.is_a?(String))).to_h, nil, false)
      out.respond_to?(:write) ? out.write(text) : out << text
      out
    end

    # Writes a report to a file, in the format that its name implies unless one is given.
    def save(file, **options)
      file = File.path(file)
      Native.report(paths, Options::Report.new(options, file).to_h, file, false)
      file
    end

    # A folder stands for the recordings in it.
    def self.files(paths)
      paths.flat_map do |path|
        next path unless File.directory?(path)

        names = Dir.glob("*.{cork,tch}", base: path).map { |name| File.join(path.b, name.b) }
        names.empty? ? raise(Error, "#{path} is a folder with no recording in it") : names
      end
    end

    # As bytes, since a name and the folder that it is in need not share an encoding.
    def self.absolute(path) = File.absolute_path(File.path(path).b, Dir.pwd.b).force_encoding(Encoding::UTF_8)
  end
end
