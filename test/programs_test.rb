# frozen_string_literal: true

require "test_helper"

# Programs that end by themselves: scripts, builds and suites. They mostly sleep, so that the machine's
# speed does not change the answer.
class ProgramsTest < CorkscrewsTest
  SUITE = <<~'RUBY'
    def helper1 = sleep(0.005)
    def helper2 = sleep(0.005)
    require "minitest/autorun"
    class ExportTest < Minitest::Test
      def self.test_order = :alpha
      def setup = sleep(0.001)
      100.times { |number| define_method("test_a_#{number}") { helper1 } }
      def test_m_whole_archive = sleep(1.2)
      100.times { |number| define_method("test_z_#{number}") { helper2 } }
    end
  RUBY

  def test_one_run_of_a_script_is_answered_in_seconds_and_the_whole_program_is_no_suggestion
    point = record("run",
                   "def load = sleep(0.25)\ndef convert = sleep(0.75)\ndef main = load && convert\nmain")[:points].last
    assert_equal ["whole run", "latency"], point.values_at(:name, :type)
    assert_equal([[2, "pays"], [1, "pays"]], point[:targets].first(2).map { _1.values_at(:line, :verdict) })
    assert_saves 0.375, point, point[:targets].first
    assert_match(/\d s to \d+ ms/, report("profile.cork"))
    assert_match(/^app\.rb:2: /, report("-f", "brief", "profile.cork"))
  end

  def test_only_the_critical_path_through_threads_forks_and_commands_pays
    point = record("run", <<~RUBY, "--speedup", "50", "--no-source")[:points].last
      beside = Thread.new { sleep 0.3 }
      Process.wait(fork { sleep 0.8 })
      system("sleep", "0.401")
      beside.join
    RUBY
    targets = point[:targets].select { _1[:kind] == "wait" }.to_h { [_1[:line], _1] }
    [[1, 0], [2, 0.4], [3, 0.2]].each { |line, seconds| assert_saves seconds, point, targets.fetch(line) }
    refute_includes contents, "0.401"
  end

  def test_a_suite_names_its_slowest_test_and_hook_and_no_experiment_hides_a_helper
    report = record("run", SUITE)
    assert_equal [0, 201], [report[:experiments], report[:suite][:count]]
    slowest, hook = report[:suite].values_at(:tests, :hooks).map(&:first)
    assert_equal ["ExportTest#test_m_whole_archive", "ExportTest#setup"], [slowest[:name], hook[:name]]
    assert_in_delta 1.2e9, slowest[:saves_ns], 1e8
    point = json("profile.cork", "--wait=app.rb:1", "--wait=app.rb:2", "--speedup", "50")[:points].last
    assert_equal 2, point[:targets].each { assert_saves 0.26, point, _1 }.size
    refute_match(/route|GVL/, report("profile.cork"))
    assert_plans_the_suite
  end

  def test_requests_that_a_suite_makes_fail_take_no_verdict_away
    report = record("run", <<~RUBY)
      %w[corkscrews minitest/autorun].each { |library| require library }
      APP = Corkscrews::Rack.new(->(_) { sleep(0.05) && [500, {}, []] })
      Class.new(Minitest::Test) { 6.times { define_method("test_\#{_1}") { assert_equal 500, APP.call({}).first } } }
    RUBY
    assert_equal [[], "pays"], [report[:warnings].grep(/failed/), report.dig(:points, -1, :targets, 0, :verdict)]
  end

  def test_work_after_the_last_visit_is_named
    record("run", "def page = sleep(0.003)\ndef index = sleep(1)\n100.times { page }\nindex", "--replay-only",
           "--progress-method", "Object#page")
    assert_match(/1\. .*app\.rb:2 /, report("profile.cork"))
  end

  def test_repeated_runs_are_pooled_and_can_be_asked_afterwards
    assert_empty record("run", "sleep 0.1\nsleep 0.1", "--repeat", "4")[:warnings].grep(/--repeat/)
    point = json("profile.cork", "--wait", "app.rb:2", "--speedup", "50")[:points].last
    assert_equal 4, point[:visits]
    assert_saves 0.05, point, point[:targets].first
  end

  def test_a_name_that_matches_nothing_is_an_error_that_offers_the_nearest
    result = corkscrews("run", "--method", "Object#import_rows", "--", RUBY,
                        write("lib/app.rb", "def import_row = sleep(0.2)\nimport_row\nexit 3"))
    assert_equal 3, result.ending
    refute_match(/no gain/i, result.err)
    assert_match(/Object#import_row\b/, result.err)
    asked = corkscrews("report", "--method", "Object#import_rows", "profile.cork")
    assert_equal [true, ""], [asked.ending.positive?, asked.out]
    assert_match(/Object#import_row\b/, asked.err)
    elsewhere = succeed(*COMMAND, "report", "-f", "json", "--wait", "lib/app.rb:1", path("profile.cork"), chdir: "/")
    assert_equal "pays", JSON.parse(elsewhere.out).dig("points", -1, "targets", 0, "verdict")
  end

  def test_the_gemfile_is_in_the_profile_each_time_that_it_is_read
    write("Gemfile", "def slow_gemfile = sleep(0.2) && File.write('reads', 'x', mode: 'a')\nslow_gemfile")
    bundle = File.join(RbConfig::CONFIG["bindir"], "bundle")
    succeed(*COMMAND, "sample", "-q", "--", RUBY, bundle, "exec", RUBY, "-e", "1")
    billed = json[:methods].select { _1[:name].end_with?("slow_gemfile") }.sum { _1[:total_ns] }
    assert_operator billed, :>, 1.8e8 * File.size(path("reads"))
  end

  def test_a_causal_recording_has_the_views_of_a_sampled_one
    write("tariffs.rb", "def tariffs = sleep(0.2)")
    write("vendor/bundle/ruby/3.4.0/gems/heavy-1.0/lib/heavy.rb", "sleep 0.2")
    record("run", "require Dir['./vendor/**/heavy.rb'][0]; require 'optparse'; require './tariffs'; tariffs")
    assert_match(/\d%.* tariffs\.rb$/, report("--group-by", "file", "profile.cork"))
    assert_match(/Object#tariffs/, report("-f", "folded", "profile.cork"))
    refute_match(/(?<![^ ])[^<][^ ]+\.rb>:\d/, report("--view", "flat", "--sort", "total", "profile.cork"))
    assert_includes json[:boot][:gems].map { _1[:name] }.join, "heavy"
  end

  def test_a_tool_from_an_installed_gem_is_the_application_even_behind_a_shell
    library = write("gems/slug-1.0/lib/slug.rb", "def slug = sleep(0.3)")
    tool = write("gems/slug-1.0/exe/slug", "require #{library.dump}\nslug")
    succeed(*COMMAND, "run", "-q", "--", "sh", "-c", "#{RUBY} #{tool}; :")
    assert_equal [library, 1], json[:points].last[:targets].first.values_at(:file, :line)
  end

  def test_a_wait_for_another_recorded_process_is_idle
    report = record("sample", <<~RUBY)
      def render = sleep(0.3)
      def collect(pipe) = pipe.gets
      answers, worker = IO.pipe
      fork { 2.times { render && worker.puts("done") } }
      2.times { collect(answers) }
      Process.wait
    RUBY
    assert_operator method_in(report, "Object#render")[:total_ns], :>, 0.75 * report[:total_ns]
  end

  private

  # At a speedup of 50%.
  def assert_saves(seconds, point, target)
    gain = target[:curve].find { _1[:speedup] == 50 }.fetch(:gain)
    assert_in_delta seconds, gain / 100 * point[:baseline_ns] / 1e9, 0.03 + (0.15 * seconds), target
  end

  # The longest test is as long as all the others, and starts after half of them.
  def assert_plans_the_suite
    plan = JSON.parse(succeed(*COMMAND, "plan", "-f", "json", "--workers", "1,2", "profile.cork").out)
    one, two = plan["settings"].map { _1["duration_ns"] }
    assert_in_epsilon plan.dig("recorded", "duration_ns"), one, 0.001
    assert_in_delta 9.5e8, one - two, 2.5e8
  end
end
