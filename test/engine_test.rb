# frozen_string_literal: true

require "test_helper"

# Sampler, Record and Delay, and what loading the gem does.
class EngineTest < CorkscrewsTest
  def test_loading_starts_nothing
    tasks, snapshot = evaluate(<<~RUBY)
      Thread.new { GC.start }.join
      [Dir["/proc/self/task/*/comm"].filter_map { File.read(_1) rescue nil }, Corkscrews::Record.snapshot]
    RUBY
    assert_empty tasks.grep(/corkscrews/)
    assert_equal({ record_ring_size: 8192 }, snapshot.reject { |_, value| [0, false].include?(value) })
  end

  def test_a_hit_is_credited_to_its_thread_and_owed_by_the_others
    snapshot, events, paid = evaluate(<<~RUBY)
      include Corkscrews
      Delay.set_sample_period(2_000_000)
      Delay.set_experiment(1, 7, 12, 50)
      3.times { Sampler.record_site(7, 12) }
      Sampler.record_line(12)
      [Record.snapshot, Record.events, [Delay.settle_current, *Thread.new { Array.new(2) { Delay.settle_current } }.value]]
    RUBY
    assert_equal [3_000_000, 1, 4, 3], snapshot.values_at(:global_delay_ns, :experiment_id, :samples, :target_hits)
    assert_equal([[0, true, 1_000_000], [3, false, 0]],
                 events.values_at(0, 3).map { _1.values_at(:sequence, :target_hit, :delay_ns) })
    assert_equal [0, 3_000_000, 0], paid
  end

  def test_the_ring_keeps_the_newest
    lines, snapshot = evaluate(<<~RUBY)
      10_000.times { Corkscrews::Sampler.record_line(_1) }
      [Corkscrews::Record.events.map { _1[:line] }, Corkscrews::Record.snapshot]
    RUBY
    assert_equal (1808...10_000).to_a, lines
    assert_equal [10_000, 1808], snapshot.values_at(:record_head, :record_dropped)
  end

  def test_sample_current_gives_the_top_frames
    frames = evaluate("def dig(n) = n.zero? ? Corkscrews::Sampler.sample_current : dig(n - 1)\ndig(100)")
    assert_equal [{ frame: "Object#dig", line: 1 }] * 64, frames
  end

  def test_a_recording_moves_the_thread_gc_and_monitor_figures
    during, after = evaluate(<<~RUBY)
      Corkscrews.start!
      Array.new(2) { Thread.new { sleep 0.05 } }.each(&:join)
      Thread.new { sleep }.tap { sleep 0.05 }.kill.join
      GC.start
      [Corkscrews::Record.snapshot, Corkscrews.stop! && Corkscrews::Record.snapshot]
    RUBY
    assert_equal [3, 3, 1, true],
                 during.values_at(:thread_events_started, :thread_state_dead, :thread_live_count, :monitor_running)
    %i[gc_pause_ns monitor_ticks thread_events_resumed].each { |key| assert_predicate during[key], :positive?, key }
    assert_equal [1, 1, false], after.values_at(:monitor_start_count, :monitor_stop_count, :monitor_running)
  end

  def test_misuse_is_refused_by_name
    messages = evaluate(<<~RUBY)
      [-> { Corkscrews.stop! }, -> { Corkscrews.run(speed: 1) {} }, -> { Corkscrews.run { Corkscrews.start! } },
       -> { Corkscrews.progress(1) }, -> { Corkscrews::Delay.set_experiment(1, 0, 0, 101) }].map { _1.call rescue $!.message }
    RUBY
    assert_match(/Not currently.*unknown option speed.*Already.*Symbol or a String.*0 to 100/, messages.join)
  end

  def test_a_recording_with_no_samples_leaves_the_thread_and_gc_figures_alone
    during = evaluate(<<~RUBY)
      Corkscrews.memory do
        Thread.new { sleep 0.01 }.join && GC.start
        $during = Corkscrews::Record.snapshot
      end
      $during
    RUBY
    assert_equal [0], during.select { |key, _| key.start_with?("thread_", "gc_") }.values.uniq
  end

  def test_a_recording_is_finished_after_an_exception_and_at_exit
    evaluate(<<~RUBY)
      at_exit { Corkscrews.progress(:late) }
      (Corkscrews.sample(output: "raised.cork") { sleep 0.05; raise "boom" }) rescue nil
      Corkscrews.start!(output: "left.cork")
    RUBY
    assert_empty json("raised.cork")[:warnings]
    assert_equal(["late", "whole run"], json("left.cork")[:points].map { |point| point[:name] })
  end
end
