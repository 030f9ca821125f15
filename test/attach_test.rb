# frozen_string_literal: true

require "test_helper"

# Recording a process that is already running.
class AttachTest < CorkscrewsTest
  SERVER = <<~RUBY
    require "corkscrews/listen"
    def work = Corkscrews.latency(:job) { 5000.times.map(&:to_s) && sleep(0.001) }
    def state = [Corkscrews::Native.recording?, *%w[task fd].map { |list| Dir.children("/proc/self/\#{list}").size }]
    SET_UP
    until File.exist?("stop")
      work
      File.write("state\#{Process.pid}", state.inspect) if rand < 0.2
    end
    Process.waitall
  RUBY

  def test_every_mode_records_the_workers_too_and_leaves_them_as_they_were
    serving("fork", processes: 2) do |pid|
      before = states
      %w[sample run gc memory trace].each do |mode|
        result = succeed(*COMMAND, "attach", pid, "--mode", mode, "--duration", "0.6")
        assert_equal [mode.sub("run", "causal"), 2], json.values_at(:kind, :processes)
        assert_equal mode == "trace", result.err.start_with?("corkscrews: a trace throws away")
        assert_equal 0, json[:experiments] if mode == "run"
        assert_equal ["main"], json[:threads].map { _1[:name] }.uniq if mode == "sample"
        await("the processes to be as before") { states == before }
      end
    end
  end

  def test_a_second_attach_is_refused_and_killing_the_first_ends_the_recording
    serving do |pid|
      before = states
      execute(*COMMAND, "attach", pid, "-o", "first.cork") do |attach|
        await("the recording") { states.join.include?("true") }
        assert_match(/being recorded already/, corkscrews("attach", pid).err)
        Process.kill("KILL", attach)
      end
      await("the process to be as before") { states == before }
      refute_path_exists path("profile.cork")
    end
  end

  def test_a_daemon_listens_and_ctrl_c_saves
    serving("Process.daemon(true, true)") do
      pid = Dir.glob(path("state*")).first[/\d+\z/]
      result = execute(*COMMAND, "attach", pid) do |attach|
        await("the recording") { states.join.include?("true") }
        Process.kill("INT", attach)
      end
      assert_equal 0, result.ending
      method_in(json, "Object#work")
    end
  end

  def test_only_the_same_user_or_root_may_attach
    skip "it takes root" unless Process.uid.zero?
    File.chmod(0o777, @folder)
    serving("Process::Sys.setuid(65_534)") do |pid|
      succeed(*COMMAND, "attach", pid, "--duration", "0.3")
      method_in(json, "Object#work")
      other = "Process::Sys.setuid(65_533); exit Corkscrews::CLI.run(ARGV)"
      assert_match(/only its own user, or root/,
                   execute(RUBY, "-rcorkscrews/cli", "-rcorkscrews/cli/attach", "-e", other, "attach", pid).err)
    end
  end

  def test_a_process_that_does_not_listen_is_named
    execute("sleep", "1") { |pid| assert_match(/process #{pid} is not listening/, corkscrews("attach", pid).err) }
    assert_equal [1, 2], [corkscrews("attach", "999999999").ending, corkscrews("attach", "puma").ending]
  end

  private

  def states = Dir.glob(path("state*")).map { |file| await("a state") { File.read(file)[/.+/] } }

  def serving(line = "", processes: 1)
    result = execute(RUBY, write("app.rb", SERVER.sub("SET_UP", line))) do |pid|
      await("the server") { Dir.glob(path("state*")).size == processes }
      sleep 0.2
      yield pid
    ensure
      write("stop", "")
    end
    assert_equal [0, ""], [result.ending, result.err]
  end
end
