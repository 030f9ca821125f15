# frozen_string_literal: true

require "test_helper"

# No recording is lost.
class DurabilityTest < CorkscrewsTest
  ENDLESS = "def work = sleep(0.01)\n150.times { work }\nFile.write('pid', Process.pid)\n3000.times { work }"

  def test_a_recording_of_each_released_format_opens_whole
    expected = JSON.parse(File.read(File.join(ROOT, "test/fixtures/expected.json")), symbolize_names: true)
    expected.each do |name, facts|
      report = json(File.join(ROOT, "test/fixtures", name.to_s))
      facts.each do |route, value|
        keys = route.to_s.split("/").map { |key| Integer(key, exception: false) || key.to_sym }
        # Later releases may add keys.
        found = report.dig(*keys)
        assert_equal value, value.is_a?(Hash) ? found.slice(*value.keys) : found, "#{name} #{route}"
      end
    end
  end

  def test_killing_everything_loses_at_most_the_last_second
    corkscrews("trace", "-q", "--", RUBY, "-e", ENDLESS) do |pid|
      await("the program") { File.size?(path("pid")) } && Process.kill("KILL", -pid)
    end
    assert_match(/ends early/, json[:warnings].join)
    assert_operator method_in(json, "Object#work")[:calls], :>=, 50
  end

  def test_killing_the_program_is_noted
    result = corkscrews("sample", "-q", "--", RUBY, "-e", ENDLESS) do
      Process.kill("KILL", Integer(await("the program") { File.size?(path("pid")) && File.read(path("pid")) }))
    end
    assert_equal ["KILL", ["The program was killed by SIGKILL."]], [result.ending, json[:warnings]]
  end

  def test_the_program_outlives_its_coordinator
    source = "def work = 1\nsleep 0.1; Process.kill('KILL', Process.ppid)\n3_000_000.times { work }\nprint :done"
    assert_equal "done", corkscrews("trace", "-q", "--", RUBY, "-e", source).out
  end

  def test_a_full_disk_keeps_the_start_and_the_exit_status
    source = "def work = 1\n2_000_000.times { work }\nexit 3"
    result = corkscrews("trace", "--", RUBY, "-e", source, rlimit_fsize: 300_000)
    assert_equal [3, 1], [result.ending, result.err.lines.size], result.err
    assert_match(/cannot write .*profile.cork/, result.err)
    assert_operator method_in(json, "Object#work")[:calls], :>, 10_000
  end

  def test_a_command_that_cannot_start_leaves_the_last_recording
    write("profile.cork", "earlier")
    corkscrews("run", "--", "no-such-program")
    assert_equal [["profile.cork"], "earlier"], [Dir.children(@folder), File.read(path("profile.cork"))]
  end

  def test_two_runs_at_one_file_leave_one_whole_private_recording
    source = "def work = 1; 500_000.times { work }"
    Array.new(2) { Thread.new { succeed(*COMMAND, "trace", "-q", "--", RUBY, "-e", source) } }.each(&:join)
    assert_equal [[], 500_000], [json[:warnings], method_in(json, "Object#work")[:calls]]
    assert_equal 0o600, File.stat(path("profile.cork")).mode & 0o777
  end

  def test_a_newer_format_is_refused_by_name
    write("new.cork", "\x89CORK\r\n\x1a".b + [99].pack("V"))
    assert_match(/format version 99.*upgrade/, corkscrews("report", "new.cork").err)
  end

  def test_a_daemon_is_recorded_after_the_command_returns
    source = "def work = 1\nProcess.daemon(true)\n600.times { File.exist?('stop') ? break : sleep(0.05) }\nwork"
    succeed(*COMMAND, "trace", "--", RUBY, "-e", source)
    write("stop", "")
    await("the daemon's recording") { json[:warnings].empty? }
    assert_equal 1, method_in(json, "Object#work")[:calls]
  end
end
