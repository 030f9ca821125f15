# frozen_string_literal: true

require "test_helper"

# Experiments on real programs. They mostly sleep, so that a busy machine does not change the answer;
# how exact the answers are is for `rake bench:accuracy`.
class CausalTest < CorkscrewsTest
  PIPELINE = <<~RUBY
    queue = SizedQueue.new(1)
    Thread.new { loop { sleep 0.012; queue << 1 } }
    deadline = Time.now + 9
    while Time.now < deadline
      queue.pop
      sleep 0.003
      Corkscrews.progress
    end
  RUBY

  def test_it_finds_the_slow_stage_and_clears_the_other
    all = record("run", PIPELINE, "--speedup", "50")[:points].first[:targets]
    # On a slow machine, the lines around the waits are worth a replay too.
    targets, lines = all.partition { |target| target[:kind] == "wait" }
    assert_empty(lines.select { |line| line[:verdict] == "pays" })
    assert_equal([["wait", 2], ["wait", 6]], targets.map { |target| target.values_at(:kind, :line) })
    assert_gains [50, 0], targets
    assert_match(%r{Would pay\n +1\. \+\d+% visits/s .* app\.rb:2 took 50% less time \[\w+\]\n +\| Thread\.new},
                 report("profile.cork"))
    focused = json("profile.cork", "--focus", "^block")[:points].first[:targets]
    assert_equal(["wait", 2], focused.first.values_at(:kind, :line))
    assert_equal([2], focused.map { |target| target[:line] }.uniq)
  end

  def test_forked_workers_share_one_experiment_though_one_is_killed
    report = record("run", <<~RUBY, "--wait", "app.rb:3", "--speedup", "50")
      def work(seconds, deadline = Time.now + seconds)
        while Time.now < deadline
          sleep 0.006
          sleep 0.006; Corkscrews.progress
        end
      end
      victim = fork { work(60) }
      2.times { fork { work(6) } }
      sleep 0.2
      Process.kill("KILL", victim)
      Process.waitall
    RUBY
    assert_equal 4, report[:processes]
    assert_gains [25], report[:points].first[:targets]
    assert_in_delta 25, report.dig(:points, 0, :targets, 0, :tested, :gain), 14
  end

  def test_a_wait_that_a_pipe_or_a_timed_pop_passes_on_is_charged_once
    report = record("run", <<~RUBY, "--wait", "app.rb:3", "--speedup", "50")
      require "socket"
      (reader, writer), (near, far), queue, deadline = IO.pipe, UNIXSocket.pair, Queue.new, Time.now + 5
      Thread.new { (sleep 0.01; far.write("x")) while reader.read(1) }
      Thread.new { queue << 1 while near.read(1) }
      (writer.write("x"); queue.pop(timeout: 5); Corkscrews.progress) while Time.now < deadline
    RUBY
    assert_gains [48], report[:points].first[:targets]
  end

  def test_fibers_have_accounts_of_their_own
    report = record("run", <<~RUBY, "--wait", "app.rb:4", "--wait", "app.rb:5", "--speedup", "50")
      require "#{ROOT}/bench/truth/scheduler"
      connection, deadline = Mutex.new, Time.now + 7
      job = lambda do
        sleep 0.003
        connection.synchronize { sleep 0.005 }
        Corkscrews.progress
      end
      Fiber.set_scheduler(Scheduler.new)
      3.times { Fiber.schedule { job.call while Time.now < deadline } }
      Fiber.set_scheduler(nil)
    RUBY
    commit, lookup = report[:points].first[:targets]
    assert_equal ["lock", 5], [commit[:holds][:kind], commit[:line]]
    assert_gains [48, 0], [commit, lookup]
  end

  def test_latency_has_percentiles_and_an_n_plus_one_is_counted
    point = record("run", <<~RUBY, "--method", "Object#fetch", "--speedup", "50")[:points].first
      def fetch = 5.times { sleep 0.002 }
      deadline = Time.now + 5
      (Corkscrews.latency(:page) { fetch }; sleep 0.005) while Time.now < deadline
    RUBY
    assert_equal %w[page latency], point.values_at(:name, :type)
    assert_gains [50], point[:targets]
    assert_in_delta 50, point[:targets].first[:p50][:gain], 15
    assert_in_delta 5, point[:targets].first[:waits_per_visit], 2
  end

  def test_load_at_a_fixed_rate_gets_no_verdict
    report = record("run", <<~RUBY, "--wait", "app.rb:3", "--speedup", "50")
      start = Time.now
      1.upto(450) do |tick|
        sleep 0.004
        sleep [start + (tick * 0.02) - Time.now, 0].max
        Corkscrews.progress
      end
    RUBY
    assert_match(/fixed rate/, report[:warnings].join)
    refute_equal "pays", report[:points].first[:targets].first[:verdict]
  end

  def test_a_method_defined_later_is_a_progress_point
    report = record("run", "class Job; def run = 1; def self.go = 1; end; 7.times { Job.new.run }; Job.go",
                    "--progress-method", "Job#run", "--progress-method", "Job.go", "--progress-method", "Job#typo")
    assert_equal({ "Job#run" => 7, "Job.go" => 1, "whole run" => 1 },
                 report[:points].to_h { _1.values_at(:name, :visits) })
    assert_match(/Job#typo was never defined/, report[:warnings].join)
  end

  def test_with_no_progress_point_and_no_whole_run_it_says_what_to_do
    assert_match(/No progress point.*--progress-method/,
                 record("run", "sleep 0.4", "--duration", "0.2")[:warnings].join)
  end

  def test_interrupts_reach_a_thread_that_is_paying_its_debt
    delivered = evaluate(<<~RUBY)
      Corkscrews.start!
      Corkscrews::Delay.set_experiment(1, 1, 1, 100)
      Corkscrews::Delay.set_sample_period(1_000_000)
      Array.new(5) do
        thread = Thread.new { loop { sleep 0.001 } rescue :delivered }
        sleep 0.01
        60_000.times { Corkscrews::Sampler.record_site(1, 1) }
        sleep 0.01
        thread.raise(IOError)
        thread.join(10)&.value
      end
    RUBY
    assert_equal [:delivered] * 5, delivered
  end

  private

  def assert_gains(expected, targets)
    expected.zip(targets) { |gain, target| assert_in_delta gain, target[:curve].first[:gain], 14, target }
  end
end
