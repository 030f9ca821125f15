# frozen_string_literal: true

# Check the profiler's own memory: with many threads, in a search for holders, and over MINUTES (30) of staying on
require "test_helper"

class FootprintTest < CorkscrewsTest
  STATUS = 'def megabytes(field) = File.read("/proc/self/status")[/#{field}:\s+(\d+)/, 1].to_i / 1024.0' # rubocop:disable Lint/InterpolationCheck
  JOBS = <<~RUBY.freeze
    #{STATUS}
    require "corkscrews"
    Corkscrews.start!(every: 10, keep: 3, output: "periods") if ARGV[1]
    deadline = Time.now + (60 * Float(ARGV[0]))
    while Time.now < deadline
      Thread.new { Corkscrews.latency(:job) { Array.new(300) { |row| "row \#{row}" } && sleep(0.005) } }.join
    end
    GC.start
    puts megabytes(:VmRSS)
  RUBY

  def test_ten_times_as_many_ended_threads_take_no_more_memory
    write("app.rb", <<~RUBY)
      #{STATUS}
      def serve(count)
        count.times { |number| Thread.new { 300.times { _1 * _1 } }.join && (sleep(0.01) && GC.start if number % 100 == 99) }
        sleep(1.5) && GC.start
        megabytes(:VmRSS)
      end
      early = serve(2000)
      puts serve(18_000) - early
    RUBY
    grown = succeed(*COMMAND, "sample", "-q", "--every", "1", "--keep", "3", "-o", "out", "--", RUBY, "app.rb").out
    assert_operator Float(grown), :<, 5
  end

  def test_the_search_for_holders_takes_little_memory
    before, more, report = evaluate(<<~RUBY)
      #{STATUS}
      CATALOG = Array.new(8000) { Array.new(1000) { Object.new } }
      LEAK = []
      before = megabytes(:VmHWM)
      recording = Corkscrews.memory(holders: true) { 100.times { LEAK << ("x" * 10_000) } }
      [before, megabytes(:VmHWM) - before, recording.report(+"", format: :json)]
    RUBY
    assert_includes report, "LEAK (Array)"
    assert_operator more, :<, before / 4
  end

  def test_a_bounded_cache_is_no_leak
    record("memory", "CACHE = {}; 1200.times { CACHE[_1] = 'x' * 10_000; CACHE.shift if CACHE.size > 100; sleep 0.01 }")
    refute_match(/outside Ruby's objects|more each minute/, report("profile.cork"))
  end

  def test_staying_on_with_a_thread_for_each_job_takes_no_more_memory_than_a_control
    minutes = Float(ENV.fetch("MINUTES", "30"))
    write("app.rb", JOBS)
    runs = [[], ["on"]].map { |on| Thread.new { succeed(RUBY, "app.rb", minutes, *on, patience: (60 * minutes) + 60) } }
    control, recorded = runs.map { Float(_1.value.out) }
    puts format("after %g minutes: %.1f MB recorded, %.1f MB not", minutes, recorded, control)
    assert_operator recorded - control, :<, 5
  end
end
