# frozen_string_literal: true

require "test_helper"

# GCProfiler and `corkscrews gc`.
class GCTest < CorkscrewsTest
  CHURN = "kept = Array.new(100_000) { +'kept' }; 1_000_000.times { Object.new }; GC.start"

  def test_the_table_matches_rubys_own
    ours, theirs, rows, their_rows = evaluate(<<~RUBY)
      profilers = [Corkscrews::GCProfiler, GC::Profiler]
      GC.start
      profilers.each(&:enable)
      #{CHURN}
      GC.disable
      profilers.map(&:result) + profilers.map(&:raw_data)
    RUBY
    assert_equal [theirs.lines.first(2), theirs.lines.map(&:size)], [ours.lines.first(2), ours.lines.map(&:size)]
    rows.zip(their_rows) do |row, their_row|
      assert_equal [their_row.keys, their_row[:GC_FLAGS]], [row.keys, row[:GC_FLAGS]]
      assert_in_delta their_row[:HEAP_USE_SIZE], row[:HEAP_USE_SIZE], [their_row[:HEAP_USE_SIZE] / 10, 3000 * 40].max
      assert_in_epsilon their_row[:HEAP_TOTAL_SIZE], row[:HEAP_TOTAL_SIZE], 0.1
    end
  end

  def test_the_share_is_of_the_part_that_is_reported
    record("gc", "began = Time.now; GC.start while Time.now < began + 0.7; sleep 1")
    at = json[:collections].map { _1[:at_ns] / 1e9 }.then { _1[_1.size / 2] }
    assert_operator json("profile.cork", "--from", at, "--to", at + 0.2)[:share], :>, 0.5
  end

  def test_a_child_that_outlives_the_command_counts_in_the_share
    assert_includes 0.1..1, record("gc", "fork { began = Time.now; GC.start while Time.now < began + 0.2 }")[:share]
  end

  def test_more_detail_and_report
    result, reported = evaluate(<<~RUBY)
      require "stringio"
      GC.start # In a full heap, the next lines would add a collection.
      Corkscrews::GCProfiler.enable
      GC.start
      GC.disable
      [Corkscrews::GCProfiler.result(more_detail: true), StringIO.new.tap { Corkscrews::GCProfiler.report(_1, more_detail: true) }.string]
    RUBY
    assert_equal result, reported
    headings = ["Index", "Allocate Increase", "Allocate Limit", "Use Slot", "Have Finalize", "Mark Time(ms)",
                "Sweep Time(ms)"]
    assert_equal "\n\nMore detail.\n#{format("%5s %17s %17s %9s %14s %25s %25s", *headings)}\n",
                 result.lines[-5, 4].join
    assert_match(/\A {4}1 +\d+ +\d+ +\d+ +false +\d+\.\d{20} +\d+\.\d{20}\n\z/, result.lines.last)
  end

  def test_disabled_and_empty
    states = evaluate(<<~RUBY)
      profiler = Corkscrews::GCProfiler
      GC.start
      state = -> { [profiler.enabled?, profiler.result.lines.size, profiler.raw_data&.size, profiler.total_time > 0] }
      [-> {}, -> { profiler.enable }, -> { GC.start }, -> { profiler.disable; GC.start }, -> { profiler.enable }, -> { profiler.clear }]
        .map { _1.call; state.call }
    RUBY
    disabled = [false, 0, nil, false]
    empty = [true, 0, 0, false]
    assert_equal [disabled, empty, [true, 3, 1, true], disabled, [true, 3, 1, true], empty], states
  end

  def test_the_command_lists_every_collection_and_the_lines_that_allocate
    report = record("gc", "before = GC.count\n#{CHURN}\nprint before, ' ', GC.count")
    first, last = @run.out.split.map(&:to_i)
    collections = report[:collections].select { |collection| (first + 1..last).cover?(collection[:number]) }
    assert_equal last - first, collections.size
    assert_equal ["method", true], collections.last.values_at(:cause, :major)
    collections.each { |it| assert_equal it[:pause_ns], it[:mark_ns] + it[:sweep_ns] }
    assert_equal ["Object", 2], report[:allocations].first.values_at(:class, :line)
    assert_match(/of the run.*p99/m, report("profile.cork"))
    assert_match(/\AGC \d+ invokes.*More detail/m, report("--view", "detail", "profile.cork"))
  end

  def test_with_no_collection_it_warns
    assert_equal ["No collection was recorded."], record("gc", "", "--warmup", "5")[:warnings]
  end
end
