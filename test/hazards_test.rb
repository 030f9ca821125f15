# frozen_string_literal: true

require "test_helper"

# Each program of test/hazards behaves under every mode as it does alone.
class HazardsTest < CorkscrewsTest
  parallelize_me!

  MODES = {
    "run" => %w[run --progress-method Object#work], "trace" => %w[trace --c-calls],
    "sample" => %w[sample --allocations 7], "gc" => %w[gc], "memory" => %w[memory --allocations 7 --holders]
  }.freeze

  Dir.glob(File.join(ROOT, "test/hazards/*.rb")).each_with_index do |program, index|
    name = File.basename(program, ".rb")
    # That Ruby crashes on it with no profiler loaded.
    next if name == "mn_threads" && RUBY_VERSION.start_with?("4.0")

    define_method("test_#{name}") do
      source = File.read(program)
      env = source.scan(/^# env: (\w+)=(.*)$/).to_h
      alone = execute(RUBY, program, env: env)
      modes(index).each do |mode, flags|
        flags += busy_method(source) if mode == "run"
        assert_same_behaviour alone, corkscrews(*flags, "-q", "--", RUBY, program, env: env), mode
        check_recording(json, source, mode)
      end
    end
  end

  private

  # With MODES=one the programs take the modes in turn.
  def modes(index) = ENV["MODES"] == "one" ? MODES.to_a.rotate(index).first(1) : MODES

  def busy_method(source)
    name = source.scan(/^# calls: (\S+) (\d+)$/).max_by { |_, calls| calls.to_i }&.first
    name ? ["--progress-method", name, "--method", name, "--gc", "--speedup", "50"] : []
  end

  def assert_same_behaviour(alone, profiled, mode)
    assert_equal [alone.out, alone.ending], [profiled.out, profiled.ending], "under #{mode}: #{profiled.err}"
    refute_match(/^corkscrews:|\[BUG\]/, profiled.err, "under #{mode}")
  end

  def check_recording(report, source, mode)
    assert_empty report[:warnings].grep(/damaged|ends early|internal error/), mode
    assert_match(/Data is missing/, report[:warnings].join, mode) if source.include?("Ractor.new")
    return unless report[:kind] == "trace"

    source.scan(/^# calls: (\S+) (\d+)$/) do |name, calls|
      assert_equal calls.to_i, method_in(report, name)[:calls], name
    end
    assert_operator report[:methods].map { |method| method[:total_ns] }.max || 0, :<=, report[:total_ns]
  end
end
