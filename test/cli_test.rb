# frozen_string_literal: true

require "pty"
require "test_helper"

# The command stands in for the program, and explains what it refuses.
class CLITest < CorkscrewsTest
  WAITER = <<~RUBY
    $stdout.sync = true
    trap("USR1") { puts "usr1" }
    trap("TERM") { sleep 0.3; exit 7 }
    File.write("pid", Process.pid)
    sleep
  RUBY

  def test_input_output_and_status_stay_the_programs
    result = corkscrews("sample", "--", RUBY, "-e", "print $stdin.read.upcase, ARGV; exit 5", "--", "-q", input: "abc")
    assert_equal ['ABC["-q"]', 5], [result.out, result.ending]
    assert_match(/Samples of/, result.err)
  end

  def test_quiet_prints_nothing
    assert_equal "", corkscrews("run", "--quiet", "--", RUBY, "-e", "1").err
  end

  def test_it_dies_of_the_programs_signal
    assert_equal "TERM", corkscrews("gc", "-q", "--", RUBY, "-e", "Process.kill('TERM', $$); sleep").ending
  end

  def test_each_signal_arrives_once_whether_sent_to_the_command_or_its_group
    result = corkscrews("sample", "-q", "--", RUBY, "-e", WAITER) do |pid|
      await("the program") { File.size?(path("pid")) }
      [pid, -pid].each { |target| Process.kill("USR1", target) && sleep(0.3) }
      Process.kill("TERM", pid)
    end
    assert_equal ["usr1\nusr1\n", 7], [result.out, result.ending]
  end

  def test_an_ignored_signal_stays_ignored
    script = "trap '' HUP; exec \"$@\""
    result = execute("sh", "-c", script, "sh", *COMMAND, "gc", "-q", "--", RUBY, "-e", "p trap('HUP', 'DEFAULT')")
    assert_equal "\"IGNORE\"\n", result.out
  end

  def test_a_program_that_leaves_the_group_still_gets_its_signals
    result = corkscrews("gc", "-q", "--", RUBY, "-e", "Process.setpgid(0, 0)\n#{WAITER}") do |pid|
      await("the program") { File.size?(path("pid")) } && Process.kill("TERM", -pid)
    end
    assert_equal 7, result.ending
  end

  def test_the_status_survives_odd_surroundings
    ignoring_children = [RUBY, "-e", "trap('CHLD', 'SIG_IGN'); exec(*ARGV)"]
    assert_equal 7, execute(*ignoring_children, *COMMAND, "gc", "-q", "--", RUBY, "-e", "exit 7").ending
    assert_equal 7, corkscrews("gc", "-q", "--", "env", "RUBYLIB=lib", RUBY, "-e", "exit 7").ending
    Dir.mkdir(path("gone"))
    assert_equal 7, corkscrews("gc", "-o", path("a.cork"), "--", RUBY, "-e", "Dir.rmdir(Dir.pwd); sleep 0.4; exit 7",
                               chdir: path("gone")).ending
  end

  def test_a_report_to_a_descriptor_is_appended
    record("gc", "GC.start")
    write("log", "earlier\n")
    succeed("sh", "-c", '"$@" >> log', "sh", *COMMAND, "report", "-o", "/dev/stdout", "profile.cork")
    assert_match(/\Aearlier\n.*collection/im, File.read(path("log")))
  end

  def test_a_threshold_fails_on_an_empty_recording
    record("trace", "def work = 1; work")
    succeed(*COMMAND, "trace", "-q", "-o", "empty.cork", "--", "true")
    assert_refused 1, /measured nothing/, corkscrews("diff", "--threshold", "10", "profile.cork", "empty.cork")
  end

  def test_a_shell_script_and_repeats_make_one_recording
    write("app.rb", "def work = 1; work")
    corkscrews("trace", "-q", "--repeat", "2", "--", "sh", "-c", "#{RUBY} app.rb; #{RUBY} app.rb")
    assert_equal [4, 4], [json[:processes], method_in(json, "Object#work")[:calls]]
  end

  def test_warmup_and_duration_bound_the_recording
    report = record("trace", <<~RUBY, "--warmup", "1", "--duration", "1")
      def early = 1
      def middle = sleep(0.02)
      def late = 1
      early
      middle while Corkscrews::Native.recording?
      late
    RUBY
    assert_equal ["Object#middle"], calls_in(report).keys
  end

  def test_usage_errors_exit_with_two_and_one_line
    write("app.rb", "1\n")
    {
      %w[frobnicate] => /unknown command/, %w[run] => /name a program/, %w[run --nope -- true] => /--nope/,
      %w[run --speedup 150 -- true] => /0 to 100/, %w[run --line app.rb -- true] => /FILE:LINE/,
      %w[run --line app.rb:9 -- true] => /ends at line 1/, %w[run --wait gone.rb:1 -- true] => /no such file/,
      %w[trace --clock sun -- true] => /wall, process, thread/, %w[gc --duration -1 -- true] => /--duration/,
      %w[report] => /name at least one/, %w[report --format pdf a.cork] => /text, brief, json/, %w[diff a] => /two/,
      %w[report --focus ( a.cork] => /regular expression/, %w[compare true] => /two commands/,
      %w[run --line ~a.rb:1 -- true] => /no such file/
    }.each { |arguments, message| assert_refused 2, message, corkscrews(*arguments) }
  end

  def test_other_failures_exit_with_one
    write("junk.cork", "not a recording")
    assert_refused 1, /gone.cork: No such file/, corkscrews("report", "gone.cork")
    assert_refused 1, /junk.cork is not a recording/, corkscrews("report", "junk.cork")
    assert_refused 1, %r{cannot write .*no/where}, corkscrews("gc", "-o", "no/where.cork", "--", "true")
    assert_refused 1, %r{cannot write .*folder/}, corkscrews("gc", "-o", "folder/", "--", "true")
    assert_refused 1, /cannot run "no-such-program"/, corkscrews("gc", "--", "no-such-program")
    assert_refused 1, %r{no/where}, corkscrews("compare", "-o", "no/where", "true", "true")
  end

  def test_help_has_examples
    %w[run trace sample gc report diff compare].each do |command|
      assert_match(/Examples:\n  corkscrews #{command}/, succeed(*COMMAND, command, "--help").out)
    end
  end

  def test_a_report_never_replaces_its_recording
    record("gc", "GC.start")
    assert_refused 2, /recording itself/, corkscrews("report", "-o", "profile.cork", "profile.cork")
  end

  def test_a_terminal_gets_progress_colour_and_its_width
    write("app.rb", "def #{"long" * 30} = sleep(1)\n#{"long" * 30}")
    shown = on_terminal({}, "trace", "--", RUBY, "app.rb")
    assert_match(/corkscrews: recording, .*\e\[1mTrace of/m, shown)
    assert_operator shown.gsub(/\e\[\d*[mK]/, "").split(/[\r\n]+/).grep(/long/).map(&:size).max, :<=, 60
    refute_includes on_terminal({ "NO_COLOR" => "1" }, "report", "profile.cork"), "\e["
  end

  def test_names_that_are_not_ascii_work_in_any_locale
    write("dé/é.rb", "def é = 1; é")
    result = succeed(*COMMAND, "trace", "-o", "é.cork", "--", RUBY, "é.rb", chdir: path("dé"), env: { "LC_ALL" => "C" })
    assert_includes result.err, "Object#é  é.rb:1"
    succeed(*COMMAND, "run", "--line", "é.rb:1", "--", RUBY, "é.rb", chdir: path("dé"), env: { "LC_ALL" => "C.UTF-8" })
  end

  def test_a_closed_pipe_is_no_error
    record("trace", "3000.times { |n| eval(\"def m\#{n} = 1; m\#{n}\") }")
    assert_equal "", succeed("sh", "-c", '"$@" | head -1', "sh", *COMMAND, "report", "--limit", "3000",
                             "profile.cork").err
  end

  def test_a_ruby_of_another_version_runs_unprofiled
    result = succeed(RUBY, "-rcorkscrews/attach", "-e", "print 1", env: { "CORKSCREWS_SESSION" => "2.7:{}" })
    assert_equal "1", result.out
    assert_match(/runs unprofiled.*built for Ruby 2.7/, result.err)
  end

  private

  def assert_refused(status, message, result)
    assert_equal [status, 1], [result.ending, result.err.lines.size], result.err
    assert_match message, result.err
  end

  def on_terminal(env, *arguments)
    shown = +""
    PTY.spawn({ "TERM" => "xterm", "NO_COLOR" => nil, **env }, "sh", "-c", 'stty cols 60; exec "$@"', "sh", *COMMAND,
              *arguments,
              chdir: @folder) do |terminal, _, pid|
      loop { shown << terminal.readpartial(4096) }
    rescue Errno::EIO, EOFError
      Process.wait(pid)
    end
    shown.force_encoding(Encoding::UTF_8)
  end
end
