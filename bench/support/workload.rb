# frozen_string_literal: true

require_relative "harness"

# A program of bench/truth, whose marked lines can be made really faster.
class Workload
  Mark = Struct.new(:kind, :name, :line)

  attr_reader :name

  def self.all = Dir.glob("#{Harness::ROOT}/bench/truth/*.rb").grep_v(/support|scheduler\.rb/).map { |path| new(path) }

  def self.named(name) = all.find { |workload| workload.name == name }

  def initialize(path)
    @path = path
    @name = File.basename(path, ".rb")
    @env = name == "convoy" ? { "SLICE" => "1" } : {}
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

  # The results at the first progress point, best first.
  def targets(flags, seconds) = report(flags, seconds)[:points].first[:targets]

  def real_gain(mark, seconds)
    env = @env.merge("RUN_FOR" => seconds.to_s, "FASTER" => "#{mark.name}:50")
    Harness.mean(Harness.output(RbConfig.ruby, @path, env: env).scan(/real gain (\S+)/).flatten.map(&:to_f))
  end
end
