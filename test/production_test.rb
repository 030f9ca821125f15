# frozen_string_literal: true

require "etc"
require "socket"
require "test_helper"

# What a server meets in production: filters, stuck processes, restarts, and start scripts.
class ProductionTest < CorkscrewsTest
  # As systemd's SystemCallFilter does, this kills the process that calls process_vm_readv or close_range.
  FILTER = <<~RUBY
    call, prctl, seccomp = RUBY_PLATFORM.start_with?("x86_64") ? [310, 157, 317] : [270, 167, 277]
    rules = [[0x20, 0, 0, 0], [0x15, 1, 0, call], [0x15, 0, 1, 436], [6, 0, 0, 0x80000000], [6, 0, 0, 0x7fff0000]]
    rules = rules.map { _1.pack("SCCL") }.join
    program = [5, rules].pack("QP")
    syscall(prctl, 38, 1, 0, 0, 0)
    syscall(seccomp, 1, 1, [program].pack("P").unpack1("Q"))
  RUBY
  # As gVisor's, whose CPU clocks move by 10 ms at a time.
  COARSE_CLOCK = <<~C
    #include <sys/syscall.h>
    #include <time.h>
    #include <unistd.h>
    int clock_gettime(clockid_t clock, struct timespec *time) {
      int result = syscall(SYS_clock_gettime, clock, time);
      if (clock < 0 || clock == CLOCK_THREAD_CPUTIME_ID) time->tv_nsec -= time->tv_nsec % 10000000;
      return result;
    }
  C
  SERVER = <<~'RUBY'
    require "corkscrews/listen"
    def step(number) = number
    def serve = 5000.times { |number| step(number) }
    ARGV.first.to_i.times { fork || break }
    until File.exist?("stop")
      serve
      File.write("served#{Process.pid}", "x", mode: "a")
      sleep 0.002
    end
    Process.waitall
  RUBY

  def test_every_mode_and_attach_survive_a_filter_that_kills
    skip "filters are Linux's" unless RUBY_PLATFORM.include?("linux")
    write("filter.rb", FILTER)
    %w[run sample trace gc memory].each do |mode|
      succeed(RUBY, "-W0", "-r./filter", COMMAND.last, mode, "-q", "--", RUBY, "-e", "300_000.times.map(&:to_s)")
    end
    succeed(RUBY, "-W0", "-r./filter", "-rcorkscrews", "-e", "def work = 1; Tacho::Profile.new.start('a.tch'); work")
    assert_equal 1, calls_in(json("a.tch"))["Object#work"]
    serving("-W0", "-r./filter", "app.rb") do |pid|
      %w[sample run trace gc memory].each { succeed(*COMMAND, "attach", "-q", "--mode", _1, "--duration", "0.2", pid) }
    end
  end

  def test_a_trace_goes_on_where_the_program_closes_every_descriptor_and_its_file_has_moved
    is_unfiltered = RUBY_PLATFORM.include?("linux") && File.read("/proc/self/status").match?(/^Seccomp:\s+0/)
    is_recent = (Etc.uname[:release].split(".").map(&:to_i) <=> [5, 9]) >= 0
    skip "it needs Linux 5.9, with no filter" unless is_unfiltered && is_recent
    evaluate(<<~RUBY)
      def work = 1
      (profile = Tacho::Profile.new).start("a.tch")
      File.rename("a.tch", "b.tch")
      (3..1024).each { |number| IO.for_fd(number).close rescue nil }
      1000.times { work }
      profile.stop
    RUBY
    assert_equal ["", 1000], [@run.err, calls_in(json("b.tch"))["Object#work"]]
  end

  def test_the_server_goes_on_while_an_attached_trace_is_suspended
    serving("app.rb") do |pid|
      execute(*COMMAND, "attach", "-q", "--mode", "trace", pid) do |attach|
        await("the recording") { Dir.glob(path("{.,}profile.cork*")).any? { File.size(_1) > 100_000 } }
        Process.kill("STOP", attach, *children_of(attach))
        before = File.size(path("served#{pid}"))
        await("more calls than any buffer holds") { File.size(path("served#{pid}")) > before + 600 }
      ensure
        %w[CONT INT].each { |signal| Process.kill(signal, attach) }
      end
    end
  end

  def test_a_stuck_worker_is_named_and_the_others_are_recorded
    serving("app.rb", "2", processes: 3) do |master|
      stuck = children_of(master).first
      Process.kill("STOP", stuck)
      assert_match(/process #{stuck}: it is stopped/, succeed(*COMMAND, "attach", "--duration", "0.4", master).err)
      assert_equal 2, json[:processes]
    ensure
      Process.kill("CONT", stuck)
    end
  end

  def test_threads_that_have_ended_are_not_kept_until_they_are_old
    assert_operator evaluate(<<~RUBY), :<, 5
      Corkscrews.start!(every: 60, output: "periods")
      300.times { Thread.new { sleep 0.0001 }.join }
      GC.start
      ObjectSpace.each_object(Thread).count
    RUBY
  end

  def test_a_cpu_clock_that_moves_in_large_steps_gives_no_false_figures
    skip "it preloads a library" unless RUBY_PLATFORM.include?("linux")
    succeed("cc", "-shared", "-fPIC", "-o", "coarse.so", write("coarse.c", COARSE_CLOCK))
    env = { "LD_PRELOAD" => path("coarse.so") }
    report = record("sample", "def work = 10_000_000.times { nil }\nwork", env:)
    assert_operator json("profile.cork", "--weight", "cpu")[:total_ns], :>, 0.5 * report[:total_ns]
    assert_match(/large steps/, record("trace", "def work = 1\nwork", "--clock", "thread", env:)[:warnings].join)
  end

  def test_a_memory_recording_reads_no_object_that_an_exit_handler_has_dropped
    succeed(RUBY, write("app.rb", <<~'RUBY'))
      at_exit { Array.new(1_000_000) { |row| "row #{row}" }.clear }
      require "corkscrews"
      Corkscrews.start!(mode: :memory, collect: true)
    RUBY
    assert_operator json[:retained].sum { _1[:objects] }, :<, 100_000
  end

  def test_a_frozen_clock_and_a_stubbed_http_library_do_not_reach_the_push
    server = TCPServer.new("127.0.0.1", 0)
    assert_equal :done, evaluate(<<~RUBY, patience: 20)
      require "net/http"
      Net::HTTP.define_method(:start) { |*| Thread.main.raise(Exception, "real connections are disabled") }
      Corkscrews.start!(every: 0.2, push: "http://127.0.0.1:#{server.addr[1]}", app: "shop")
      Time.now.then { |moment| Time.define_singleton_method(:now) { |**| moment } }
      Process.define_singleton_method(:clock_gettime) { |*| 1.0 }
      sleep(0.5) && :done
    RUBY
  ensure
    server.close
  end

  def test_keep_bounds_a_folder_across_restarts_and_an_empty_period_is_left_out
    write("out/notes.txt", "mine")
    2.times do
      succeed(*COMMAND, "sample", "-q", "--every", "0.1", "--keep", "3", "-o", "out", "--", RUBY, "-esleep 0.5")
    end
    periods = Dir.glob(path("out/*.cork"))
    assert_equal [3, "mine"], [periods.size, File.read(path("out/notes.txt"))]
    File.write(periods[1], "")
    assert_match(/#{File.basename(periods[1])} is empty/, json("out")[:warnings].join)
  end

  def test_a_load_waits_for_the_servers_own_socket_and_then_stops_all_that_a_script_started
    write("server.rb", <<~RUBY)
      %w[corkscrews/listen socket].each { |library| require library }
      File.write("pid", Process.pid)
      at_exit { File.delete("pid") }
      sleep 0.7
      server = UNIXServer.new("app.sock")
      loop { server.accept.then { |client| client.puts("ok") || client.close } }
    RUBY
    write("client.rb", 'File.write("answer", UNIXSocket.new("app.sock").gets)')
    succeed(*COMMAND, "sample", "-q", "--load", "#{RUBY} -rsocket client.rb", "--", "sh", "-c", "#{RUBY} server.rb; :")
    assert_equal "ok\n", File.read(path("answer"))
    await("the server to end") { !File.exist?(path("pid")) }
  end

  private

  def children_of(pid) = `ps -A -o pid= -o ppid=`.scan(/(\d+) +#{pid}$/).flatten.map(&:to_i)

  def serving(*arguments, processes: 1)
    write("app.rb", SERVER)
    result = execute(RUBY, *arguments) do |pid|
      await("the server") { Dir.glob(path("served*")).size == processes }
      yield pid
    ensure
      write("stop", "")
    end
    assert_equal 0, result.ending, result.err
  end
end
