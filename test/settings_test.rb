# frozen_string_literal: true

require "test_helper"

# `plan`, `tune` and `--load`.
class SettingsTest < CorkscrewsTest
  # A job holds a lock for 2 ms of its 10, so no number of threads does more than 500 a second.
  JOBS = <<~RUBY
    lock = Mutex.new
    deadline = Time.now + 3
    job = -> { Corkscrews.latency(:job) { sleep(0.008) && lock.synchronize { sleep 0.002 } } }
    Array.new(2) { Thread.new { job.call while Time.now < deadline } }.each(&:join)
  RUBY
  SERVER = "require 'socket'; server = UNIXServer.new('socket'); loop { server.accept.close || Corkscrews.progress }"

  def test_a_plan_finds_a_ceiling_that_the_recording_never_reached
    record("run", JOBS, "--replay-only")
    one, two, many = plan("--threads", "1,2,32").map { |row| row[:per_second] }
    assert_in_epsilon 2 * one, two, 0.15
    assert_includes 3.0..5.5, many / one
    assert_match(/None of these settings can serve/, succeed(*COMMAND, "plan", "--rate", "9000", "profile.cork").out)
  end

  def test_a_plan_says_how_to_make_a_recording_that_it_can_replay
    record("sample", "sleep 0.01")
    assert_match(/Make one under load with: corkscrews run/, corkscrews("plan", "profile.cork").err)
  end

  def test_tune_confirms_a_winner_and_never_picks_a_variant_that_fails
    write("app.rb", "nap = Float(ENV.fetch('NAP', '0.01')); 20.times { sleep nap; Corkscrews.progress }")
    result = succeed(*COMMAND, "tune", "-q", "--try", "NAP=0.004,0.02,broken", "--", RUBY, "app.rb")
    assert_match(/NAP=0.004\n  throughput \+1\d\d%.*fresh runs.*NAP=broken\n  failed.*export NAP=0.004\n\z/m,
                 result.out)
  end

  def test_tune_tries_no_arenas_under_jemalloc
    tried = evaluate(<<~RUBY)
      require "corkscrews/cli"
      [%w[puma], %w[env LD_PRELOAD=libjemalloc.so.2 puma]].map do |command|
        Corkscrews::CLI::Tune::Settings.for_threads({ gvl: { queue: 1.0 } }, command).compact.flat_map(&:keys)
      end
    RUBY
    assert_equal([true, false], tried.map { |names| names.include?("MALLOC_ARENA_MAX") })
  end

  def test_a_load_starts_once_the_program_listens_and_stops_it
    load = "#{RUBY} -rsocket -e '30.times { UNIXSocket.new(%q(socket)).read }; sleep 0.2'"
    assert_equal 30, record("run", "sleep 0.3; #{SERVER}", "--load", load)[:points].first[:visits]
  end

  def test_a_load_that_fails_or_never_runs_is_an_error
    { SERVER => /the load failed \(exit 3\)/, "sleep 30" => /never listened/, "" => /ended before it listened/ }
      .each do |source, message|
      result = corkscrews("sample", "-q", "--load", "exit 3", "--", RUBY, "-e", source,
                          env: { "CORKSCREWS_LISTEN_SECONDS" => "3" })
      assert_equal 1, result.ending
      assert_match message, result.err
    end
  end

  private

  def plan(*flags)
    text = succeed(*COMMAND, "plan", "-f", "json", "--workers", "1", *flags, "profile.cork").out
    JSON.parse(text, symbolize_names: true)[:settings]
  end
end
