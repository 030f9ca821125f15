# frozen_string_literal: true

require "test_helper"

# `diff`, and its threshold.
class DiffTest < CorkscrewsTest
  def test_a_diff_names_what_changed_and_can_fail_a_job
    both("trace", "def slow = sleep(0.02)\nslow", "\ndef slow = sleep(0.2)\n2.times { slow }")
    assert_match(/Calls: 1 to \d \(\+\d+.0%\).*\+\d+ ms [^\n]* Object#slow  app.rb  \(1 to 2 times\)/m, diff)
    assert_equal([1, 0], [%w[old.cork profile.cork],
                          %w[profile.cork old.cork]].map { corkscrews("diff", "--threshold", "10", *_1).ending })
  end

  def test_new_work_in_one_phase_is_no_noise
    both("sample", "sleep 0.5", "sleep 0.5; IO.select(nil, nil, nil, 0.08)")
    assert_match(/ new .*IO.select$/, diff)
  end

  def test_more_objects_are_neither_noise_nor_time
    both("sample", "400_000.times { Object.new }", "500_000.times { Object.new }", "--allocations", "10")
    assert_match(/^All objects: [\d,]+ to [\d,]+ \(\+2\d.\d%\)$/, diff("--weight", "allocations"))
    result = corkscrews("diff", "--weight", "allocations", "--threshold", "15", "old.cork", "profile.cork")
    assert_equal 1, result.ending
  end

  def test_growth_that_the_noise_could_explain_passes_and_says_so
    both("trace", "def nap = sleep(0.1)\nnap", "def nap = sleep(0.3)\nnap")
    whole = JSON.parse(diff("-f", "json"))["whole"]
    limit = (100.0 * whole["after_ns"] / whole["before_ns"]) - 102
    result = succeed(*COMMAND, "diff", "--threshold", limit, "old.cork", "profile.cork")
    assert_match(/can't tell .* so it passes/, result.err)
  end

  def test_a_server_is_held_to_the_time_for_each_request
    serve = lambda do |count|
      "app = Corkscrews::Rack.new(->(_) { sleep(0.01) && [200, {}, []] })\n" \
        "#{count}.times { app.call({ 'REQUEST_METHOD' => 'GET' }).last.then { _1.close if _1.respond_to?(:close) } }"
    end
    both("sample", serve.call(10), serve.call(80))
    command = %w[diff --threshold 100 old.cork profile.cork]
    assert_equal([0, 1], [[], ["--no-per-request"]].map { |flags| corkscrews(*command, *flags).ending })
  end

  def test_each_result_may_replace_an_earlier_one
    both("sample", "sleep 0.01", "sleep 0.01")
    commands = [%w[diff old.cork profile.cork], %w[compare --pairs 2 true true], %w[tune --budget 10 --try A=1 true],
                %w[compare -f markdown --pairs 2 true true], %w[compare -f json --pairs 2 true true]]
    starts = (commands + commands.take(1)).map do |command, *rest|
      succeed(*COMMAND, command, "-o", "result", *rest)
      File.read(path("result"))[/\w+/]
    end
    assert_equal %w[Difference Comparison Tuning corkscrews kind Difference], starts
  end

  private

  def both(mode, old, new, *flags)
    record(mode, old, *flags)
    File.rename(path("profile.cork"), path("old.cork"))
    record(mode, new, *flags)
  end

  def diff(*flags) = succeed(*COMMAND, "diff", *flags, "old.cork", "profile.cork").out
end
