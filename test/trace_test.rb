# frozen_string_literal: true

require "test_helper"

# Traces saved as .cork.
class TraceTest < CorkscrewsTest
  def test_counts_stay_exact_through_every_kind_of_exit
    calls = calls_in(record("trace", <<~RUBY))
      def fails = raise("no")
      def throws = throw(:out)
      def breaks = [1].each { yield }
      def matches(text = "a"[/a/]) = text
      def after = 1
      3.times { (fails rescue nil); catch(:out) { throws }; breaks { break }; matches; after }
    RUBY
    assert_equal [3] * 5, calls.values_at(*%w[fails throws breaks matches after].map { |name| "Object##{name}" })
  end

  def test_methods_go_by_their_owner_and_original_name
    calls = calls_in(record("trace", <<~RUBY))
      module Shared; def mixed = 1; def self.own = 1; end
      class Base; include Shared; def original = 1; define_singleton_method(:made) { 1 }; end
      class Child < Base; alias other original; alias blend mixed; end
      object = Child.new
      def object.single = 1
      [object.other, object.original, object.mixed, object.blend, object.single, Shared.own, Child.made]
    RUBY
    assert_equal({ "Base#original" => 2, "Shared#mixed" => 2, "#<Child>.single" => 1, "Shared.own" => 1,
                   "Base.made" => 1 }, calls)
  end

  def test_calls_after_an_overflow_hang_from_their_true_caller
    record("trace", <<~RUBY)
      def plunge = plunge + 1
      def after = 1
      def top = begin; plunge; rescue SystemStackError; after; end
      top
    RUBY
    assert_includes report("--format", "folded", "--focus", "after", "profile.cork"), "Object#top;Object#after "
  end

  def test_a_start_deep_in_a_stack_shows_none_of_the_profiler
    evaluate(<<~RUBY)
      def dig(n) = n.zero? ? Corkscrews.start!(mode: :trace, c_calls: true) : dig(n - 1)
      def work = Corkscrews.latency { 2.digits }
      dig(50)
      work
      Corkscrews.stop! && nil
    RUBY
    assert_equal({ "Object#work" => 1, "Integer#digits" => 1 }, calls_in(json))
  end

  def test_a_suspended_fiber_is_not_billed_and_a_waiting_thread_is
    report = record("trace", <<~RUBY)
      def suspended = Fiber.yield
      def waiting(queue) = queue.pop
      def busy = sleep(0.3)
      fiber, queue = Fiber.new { suspended }, Queue.new
      thread = Thread.new { waiting(queue) }
      Thread.pass until thread.stop?
      fiber.resume; busy; fiber.resume; queue << 1; thread.join
    RUBY
    suspended, waiting, busy = %w[suspended waiting busy].map { |name| method_in(report, "Object##{name}")[:total_ns] }
    assert_operator suspended, :<, busy / 3
    assert_operator waiting, :>=, busy
    assert_operator busy, :>=, 299_000_000
  end

  def test_cpu_clocks_leave_out_sleep_and_the_thread_clock_other_threads
    source = <<~RUBY
      def spin = (nil while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < 0.2)
      def wait = Thread.new { spin }.join
      def nap = sleep(0.2)
      wait; nap
    RUBY
    times = %w[process thread].map do |clock|
      report = record("trace", source, "--clock", clock)
      %w[spin wait nap].map { |name| method_in(report, "Object##{name}")[:total_ns] > 100_000_000 }
    end
    assert_equal [[true, true, false], [true, false, false]], times
  end

  def test_only_given_threads
    source = <<~RUBY
      def work = 1
      work
      %w[a b].each { |name| Thread.new { Thread.current.name = name; 2.times { work } }.join }
    RUBY
    assert_equal 2, method_in(record("trace", source, "--threads", "^a$"), "Object#work")[:calls]
    evaluate("def work = 1\nCorkscrews.trace(threads: [Thread.current]) { work; Thread.new { work }.join }.kind")
    assert_equal 1, method_in(json, "Object#work")[:calls]
  end

  def test_children_lose_no_call_however_they_end
    report = record("trace", <<~RUBY)
      def work = 1
      [-> { exit! }, -> { exec "true" }, -> { Process.kill("KILL", $$) }, -> {}].each do |ending|
        Process.wait(fork { work; work; ending.call })
      end
      work
    RUBY
    assert_equal 9, method_in(report, "Object#work")[:calls]
  end

  def test_millions_of_calls_are_all_kept_in_a_few_bytes_each
    report = record("trace", "def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)\nfib(30)")
    fib = method_in(report, "Object#fib")
    assert_equal [2_692_537, report[:total_ns]], fib.values_at(:calls, :total_ns)
    assert_operator File.size(path("profile.cork")), :<=, 6 * fib[:calls]
    assert_operator json("profile.cork", "--net")[:total_ns], :<, report[:total_ns]
  end

  def test_text_views_and_the_note_on_the_jit
    write("app.rb", "def inner = 1\ndef outer = inner + inner\nouter")
    assert_equal 1, corkscrews("trace", "--", RUBY, "app.rb").err.scan("JIT").size
    assert_match(/2  Object#inner  app.rb:1\n.* 2    called by Object#outer/,
                 report("--view", "callers", "profile.cork"))
    assert_match(/1  Object#outer  app.rb:2\n.* 2    Object#inner/, report("--view", "tree", "profile.cork"))
  end
end
