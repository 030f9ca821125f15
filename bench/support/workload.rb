# frozen_string_literal: true

require_relative "programs"

# A program of bench/truth, whose marked lines can be made really faster.
class Workload
  Mark = Struct.new(:kind, :name, :line)

  attr_reader :name

  # A real gain with this standard error is measured no further.
  PRECISE = 0.5
  # By name: the file, and its environment. Work with no queue to settle takes short slices, which cancel more drift.
  VARIANTS = {
    "convoy" => ["convoy", { "SLICE" => "1" }], "service_2" => ["service", { "THREADS" => "2" }],
    "service_32" => ["service", { "THREADS" => "32" }], "service_trips" => ["service", { "TRIPS" => "3" }],
    "service_pieces" => ["service", { "PIECES" => "3" }], "service_tls" => ["service", { "TLS" => "1" }],
    **%w[collector library serial gvl_bound].to_h { |name| [name, [name, { "SLICE" => "0.1" }]] }
  }.freeze
  FOLDER = "#{Harness::ROOT}/bench/truth".freeze

  def self.all
    names = Dir.glob("{,unfitted/}*.rb", base: FOLDER).grep_v(/support|scheduler/).map { _1.delete_suffix(".rb") }
    (names | VARIANTS.keys).sort.map { |name| new(name) }
  end

  def initialize(name)
    @name = name
    file, @env = VARIANTS.fetch(name) { [name, {}] }
    @path = "#{FOLDER}/#{file}.rb"
  end

  def marks
    File.foreach(@path).with_index(1).filter_map do |text, line|
      Mark.new(*text.match(/# (line|wait|gc): (\w+)/).captures, line) if text.match?(/# (line|wait|gc): \w+$/)
    end
  end

  def mark_of(target) = marks.find { |mark| target.values_at(:kind, :line) == [mark.kind, mark.line] }

  def flags_for(mark) = mark.kind == "gc" ? ["--gc"] : ["--#{mark.kind}", "#{@path}:#{mark.line}"]

  def report(flags, seconds)
    Harness.profile("run", flags, [RbConfig.ruby, @path], env: @env.merge("RUN_FOR" => seconds.to_s))
  end

  # Yields the path of a recording that ran no experiment.
  def replayable(seconds, &)
    Programs.recording([RbConfig.ruby, @path], "--replay-only", env: @env.merge("RUN_FOR" => seconds.to_s), &)
  end

  # The results at the first progress point, best first.
  def targets(flags, seconds) = report(flags, seconds)[:points].first[:targets]

  # The mean of short runs, and its standard error. They go on until that is small, or for `seconds`.
  def real_gain(mark, seconds, speedup = 50)
    length = [2, 4 * Float(@env.fetch("SLICE", 0))].max
    gains = Array.new(3) { real_gain_of_run(mark, length, speedup) }
    gains << real_gain_of_run(mark, length, speedup) while gains.size * length < seconds &&
                                                           Harness.standard_error(gains) > PRECISE
    [Harness.mean(gains), Harness.standard_error(gains)]
  end

  private

  def real_gain_of_run(mark, seconds, speedup)
    env = @env.merge("RUN_FOR" => seconds.to_s, "FASTER" => "#{mark.name}:#{speedup}")
    Harness.mean(Harness.output(RbConfig.ruby, @path, env: env).scan(/real gain (\S+)/).flatten.map(&:to_f))
  end
end
