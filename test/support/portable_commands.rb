# frozen_string_literal: true

require "test_helper"

# `rake test:portable`: each way to record gives right answers with only the means that macOS has.
class PortableCommandsTest < CorkscrewsTest
  parallelize_me!

  WORK = <<~RUBY
    def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    def spin(time) = (cpu + time).then { |deadline| 1000.times { nil } while cpu < deadline }
    def work = spin(0.3)
    def nap = sleep(0.2)
  RUBY

  def test_samples_of_a_fork_reach_the_recording_and_no_file_is_left
    report = record("sample", "#{WORK}Process.wait(fork { work })\nnap", env: { "TMPDIR" => @folder })
    assert_equal 2, report[:processes]
    assert_operator method_in(report, "Object#work")[:total_ns], :>, 2.5e8
    assert_operator method_in(report, "Object#nap")[:total_ns], :>, 1.8e8
    assert_empty Dir.glob(path("corkscrews-memory-*"))
  end

  def test_a_replay_names_the_slow_method
    targets = record("run", "def work = 20_000_000.times { nil }\nwork").dig(:points, 0, :targets)
    assert_match(/Object#work/, targets.first[:name])
    assert_operator targets.first.dig(:replayed, :gain), :>, 10
  end

  def test_the_ruby_api
    kinds = evaluate(<<~RUBY)
      def work = Corkscrews.latency { Array.new(1000) { +"a" } }
      [*%i[run sample memory].map { |mode| Corkscrews.public_send(mode) { 3.times { work } }.kind },
       Corkscrews.start!(mode: :gc).then { GC.start || Corkscrews.stop!.kind }, Corkscrews.trace { 3.times { work } }.kind]
    RUBY
    assert_equal [%i[causal sample memory gc trace], ""], [kinds, @run.err]
    assert_equal 3, method_in(json, "Object#work")[:calls]
  end

  def test_attach_uses_a_socket_with_a_name_and_removes_it
    source = "require 'corkscrews/listen'\n#{WORK}File.write('ready', '')\nspin(0.01) until File.exist?('stop')"
    result = execute(RUBY, write("app.rb", source)) do |pid|
      await("the program") { File.exist?(path("ready")) }
      assert File.socket?(@socket = "/tmp/.corkscrews-#{pid}.sock")
      succeed(*COMMAND, "attach", pid, "--duration", "0.5")
    ensure
      write("stop", "")
    end
    assert_equal [0, "", false], [result.ending, result.err, File.exist?(@socket)]
    method_in(json, "Object#spin")
  end
end
