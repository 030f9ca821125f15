# frozen_string_literal: true

require "test_helper"

# The sampler. How exact its shares are is for `rake bench:sample`.
class SampleTest < CorkscrewsTest
  SPIN = "def spin(seconds, deadline = Time.now + seconds) = (nil while Time.now < deadline)\n"

  def test_each_moment_has_its_state
    report = record("sample", <<~RUBY)
      #{SPIN}def nap = sleep(0.2)
      def contend(lock) = lock.synchronize {}
      def queue_up = Thread.new { spin(0.09) }.tap { Thread.pass }.join
      def collect = 5.times { GC.start }
      lock = Mutex.new
      Thread.new { lock.synchronize { sleep 0.3 } }
      Thread.pass until lock.locked?
      contend(lock); nap; queue_up; collect
    RUBY
    states = { "Kernel#sleep" => :wait, "Thread::Mutex#synchronize" => :lock,
               "(waiting for the GVL)" => :gvl, "(garbage collection)" => :gc }
    states.each { |name, state| assert_equal state, method_in(report, name)[:states].max_by(&:last).first, name }
    assert_operator method_in(report, "Thread.pass")[:gvl_ns], :>, 50_000_000
    assert_match(/Object#collect;.*\(garbage collection\) \d+$/, report("--format", "folded", "profile.cork"))
  end

  def test_weights_add_up_to_elapsed_time_at_a_low_rate
    elapsed = evaluate(<<~RUBY)
      #{SPIN}began = ended = nil
      Corkscrews.sample(sample_period_ms: 50) { began = Time.now; spin(0.4); sleep 0.4; ended = Time.now }
      ended - began
    RUBY
    assert_in_delta elapsed, json[:total_ns] / 1e9, 0.15
    assert_operator json[:cpu_ns] / 1e9, :<, 0.55
  end

  def test_idle_threads_are_set_aside
    report = record("sample",
                    "#{SPIN}Thread.new { Queue.new.pop }\nThread.new { sleep }\nThread.new { spin(0.5) }.join")
    assert_operator method_in(report, "Object#spin")[:total_ns], :>, 0.7 * report[:total_ns]
    assert_operator method_in(json("profile.cork", "--idle"), "Thread#join")[:total_ns], :>, 400_000_000
  end

  def test_forks_threads_and_tags_can_be_chosen
    report = record("sample", <<~RUBY)
      def shop = sleep(0.1)
      def blog = sleep(0.1)
      Process.wait(fork { Corkscrews.tag(route: "/shop", user: 1) { Corkscrews.tag(user: 2) { shop } } })
      Thread.new { Thread.current.name = "a-writer-with-a-long-name"; Corkscrews.tag(route: "/blog") { blog } }.join
    RUBY
    assert_equal [2, %w[/blog /shop 2]],
                 [report[:processes], report[:tags].select { _1[:total_ns] > 5e7 }.map { _1[:value] }.sort]
    assert_equal ["Object#shop"], own_methods("--tag", "route=/shop")
    assert_equal ["Object#blog"], own_methods("--thread", "long-name$")
    assert_match %r{^route=/blog;.*Object#blog;Kernel#sleep },
                 report("-f", "folded", "--group-by", "route", "profile.cork")
  end

  def test_a_pause_leaves_its_time_out
    record("sample", <<~RUBY)
      def seen = sleep(0.1)
      def unseen = sleep(0.3)
      Corkscrews.pause { Corkscrews.pause { 1 } && unseen }
      seen
    RUBY
    assert_equal ["Object#seen"], own_methods
  end

  def test_tags_outlast_those_of_a_fiber_and_pass_to_a_fork
    record("sample", <<~RUBY)
      def inside = sleep(0.1)
      def outside = sleep(0.1)
      fiber = Fiber.new { Corkscrews.tag(b: 2) { Fiber.yield } }
      Corkscrews.tag(a: 1) { Fiber.new { Corkscrews.tag(c: 3) {} }.resume; inside; fiber.resume }
      outside
      fiber.resume
      def forked = sleep(0.1)
      Corkscrews.tag(a: 1) { Process.wait(fork { forked }) }
    RUBY
    assert_equal ["Object#forked", "Object#inside"], own_methods("--tag", "a=1").sort
    assert_empty own_methods("--tag", "b=2")
  end

  def test_a_wait_that_outlasts_the_duration_counts_up_to_its_end
    %w[sample trace].each do |mode|
      report = record(mode, "def nap = sleep(3)\nnap", "--duration", "2")
      assert_empty report[:warnings]
      assert_includes 300_000_000..report[:duration_ns], method_in(report, "Object#nap")[:total_ns]
      assert_operator report[:duration_ns], :<, 2_900_000_000
    end
  end

  def test_a_wait_that_never_ends_is_said_to_be_missing
    corkscrews("sample", "-q", "--duration", "2", "--", RUBY, "-e", "sleep") do |pid|
      await("the end") { File.size?(path("profile.cork")) && json[:warnings].join.include?("last wait is missing") }
      Process.kill("TERM", pid)
    end
    assert_operator method_in(json, "Kernel#sleep")[:total_ns], :>, 0
  end

  def test_of_threads_that_start_at_once_one_records
    outcomes = evaluate(<<~RUBY)
      threads = Array.new(3) { |n| Thread.new { Corkscrews.sample(output: "\#{n}.cork") { sleep 0.5 }.path rescue $!.message } }
      threads.map(&:value)
    RUBY
    assert_equal 2, outcomes.count("Already recording")
    assert_operator json(outcomes.grep(/cork/).first, "--idle")[:duration_ns], :>, 400_000_000
  end

  def test_a_lone_thread_is_not_idle_in_merged_runs
    report = record("sample", "Process.wait(spawn('sleep', '0.2'))", "--repeat", "2")
    assert_operator method_in(report, "Process.wait")[:total_ns], :>, 300_000_000
  end

  def test_allocations_by_line_and_class
    report = record("sample", "class Box; end\n500.times { Box.new }\n300.times { [] }", "--allocations", "1")
    assert_equal([["Box", 2, 500], ["Array", 3, 300]],
                 report[:allocations].first(2).map { _1.values_at(:class, :line, :count) })
  end

  def test_deep_stacks_are_cut_and_the_rate_backs_off
    report = record("sample", "#{SPIN}def dig(n) = n.zero? ? spin(0.4) : dig(n - 1)\ndig(5000)", "--sample-period-ms",
                    "0.05")
    assert_match(/(?=.*2048 frames).*backed off/, report[:warnings].join)
    assert method_in(report, "(outer frames cut)")
  end

  def test_stacks_that_differ_in_one_outer_frame_are_told_apart
    record("sample", <<~RUBY, "--sample-period-ms", "0.2")
      module Shared; def pass = yield; module_function :pass; public :pass; end
      class Box; include Shared; include Enumerable; def each = yield(1); end
      def spin(n = 20_000) = (n -= 1 while n > 0)
      WAYS = [[Shared, :pass], [Box.new, :pass], [Box.new, :map], [Box.new, :find], [{ a: 1 }, :each]]
      def go(depth) = depth.zero? ? spin : WAYS.sample.then { |owner, name| owner.send(name) { go(depth - 1) } }
      deadline = Time.now + 0.7
      go(2) while Time.now < deadline
    RUBY
    folded = report("-f", "folded", "profile.cork")
    weights = folded.scan(/(Object#go.*Object#spin) (\d+)$/).to_h.transform_values(&:to_i)
    # A return during a copy can tear it, so a rare stack is a mix of two.
    stacks = weights.select { |_, weight| weight > weights.values.sum / 200 }.keys
    assert_operator weights.values_at(*stacks).sum, :>, 0.99 * weights.values.sum
    ways = stacks.flat_map do |stack|
      stack.gsub(/(block [^;]*)?Object#go;|Object#spin/, "").split("Kernel#then;").drop(1)
    end
    assert_equal [2], stacks.map { |stack| stack.scan("Kernel#then").size }.uniq
    assert_equal ["Enumerable#find;Box#each;Enumerable#find;", "Enumerable#map;Box#each;Enumerable#map;", "Hash#each;",
                  "Shared#pass;", "Shared.pass;"], ways.uniq.sort
  end

  def test_blocks_of_the_same_code_go_by_their_own_methods
    report = record("sample", <<~RUBY)
      #{SPIN}module Shared; def make = proc { spin(0.15) }; module_function :make; public :make; end
      [Shared.make, Class.new { include Shared }.new.make].each { |block| block.call }
    RUBY
    %w[Shared.make Shared#make].each do |name|
      assert_operator method_in(report, "block in #{name}")[:total_ns], :>, 50_000_000
    end
  end

  def test_lines_are_right_under_yjit_and_source_is_annotated
    report = record("sample", "def work\n  n = 50_000; n -= 1 while n > 0\nend\n3000.times { work }",
                    env: { "RUBY_YJIT_ENABLE" => "1" })
    assert_equal 2, report[:lines].first[:line]
    File.delete(path("app.rb"))
    assert_match(/% +2 +n = 50_000/, report("--view", "source", "profile.cork"))
  end

  def test_zjit_is_not_taken_for_no_jit
    skip "this Ruby has no ZJIT" unless execute(RUBY, "--zjit", "-e", "exit RubyVM::ZJIT.enabled?").ending.zero?
    report = record("sample", "def work = 3_000_000.times { nil }\nwork", env: { "RUBYOPT" => "--zjit" })
    assert_equal "replaced by ZJIT", report[:yjit]
    assert_operator method_in(report, "Object#work")[:total_ns], :>, 0
  end

  private

  def own_methods(*flags) = json("profile.cork", *flags)[:methods].map { |method| method[:name] }.grep(/\AObject#/)
end
