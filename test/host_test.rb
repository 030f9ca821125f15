# frozen_string_literal: true

require "test_helper"
require "support/pyroscope_mock"

# No harm to the program, no file destroyed, and no data lost in silence.
class HostTest < CorkscrewsTest
  parallelize_me!

  RECORDERS = {
    "a.cork" => "Corkscrews.start!(mode: :trace, output: 'a.cork'); stop = -> { Corkscrews.stop! }",
    "a.tch" => "(profile = Tacho::Profile.new).start('a.tch'); stop = -> { profile.stop }"
  }.freeze

  def test_a_program_that_closes_every_descriptor_gets_no_foreign_byte
    RECORDERS.each do |file, start|
      own = evaluate(<<~RUBY)
        def work = 1
        #{start}
        (3..1024).each { |number| IO.for_fd(number).close rescue nil }
        files = Array.new(950) { |number| File.open("own\#{number}", "w") }
        100_000.times { work }
        stop.call
        files.each { |io| io.write("x") && io.close }.sum { |io| File.size(io.path) }
      RUBY
      assert_equal [950, 100_000], [own, calls_in(json(file))["Object#work"]], file
    end
  end

  def test_a_recording_is_whole_when_the_descriptor_that_was_closed_stays_free
    RECORDERS.each do |file, start|
      run = execute(RUBY, "-rcorkscrews", "-e", <<~RUBY)
        def work = 1
        #{start}
        3.times do
          (3..1024).each { |number| IO.for_fd(number).close rescue nil }
          100_000.times { work }
          sleep 0.1
        end
        stop.call
      RUBY
      assert_equal ["", 300_000], [run.err, calls_in(json(file))["Object#work"]], file
    end
  end

  def test_periods_go_on_when_a_descriptor_is_closed_while_their_folder_is_listed
    run = execute(RUBY, "-rcorkscrews", "-e", <<~RUBY)
      Dir.mkdir("periods") && 3000.times { |number| File.write("periods/other\#{number}", "") }
      Corkscrews.sample(every: 0.1, output: "periods") do
        deadline = Time.now + 0.6
        [*3..12, *900..905].each { |number| IO.for_fd(number).close rescue nil } while Time.now < deadline
      end
    RUBY
    refute_match(/internal error/, run.err)
    assert_operator Dir[path("periods/*.cork")].size, :>, 1
  end

  def test_a_trace_holds_none_of_the_programs_pipes_open_and_keeps_no_low_descriptor
    seen = evaluate(<<~RUBY)
      below, gap, above = IO.pipe, File.open("gap", "w"), IO.pipe
      free = gap.fileno.tap { gap.close }
      (profile = Tacho::Profile.new).start("a.tch")
      is_free = File.open("gap", &:fileno) == free
      ends = [below, above].map { |reader, writer| writer.close || reader.read_nonblock(1, exception: false) }
      profile.stop
      [is_free, ends]
    RUBY
    assert_equal [true, [nil, nil]], seen
  end

  def test_a_push_that_awaits_its_answer_closes_no_file_of_the_program
    server = PyroscopeMock.new
    server.answers << -> { write("asked", "") && await("the program's files") { File.exist?(path("own949")) } && 200 }
    sizes = evaluate(<<~RUBY, rlimit_nofile: 1024)
      Corkscrews.start!(every: 0.1, push: "#{server.url}", app: "shop")
      sleep 0.01 until File.exist?("asked")
      (3..1024).each { |number| IO.for_fd(number).close rescue nil }
      files = Array.new(950) { |number| File.open("own\#{number}", "w") }
      Corkscrews.stop!
      files.map { |io| (io.syswrite("x") rescue 0) && File.size(io.path) }
    RUBY
    assert_equal [[1] * 950, []], [sizes, server.faults]
    refute_match(/not pushed/, @run.err)
    refute_empty server.pushes
  ensure
    server.stop
  end

  def test_a_kill_right_after_the_start_leaves_a_recording_and_no_draft_or_shared_memory
    pids = evaluate(<<~RUBY, env: { "TMPDIR" => @folder })
      Array.new(40) { |run| fork { [Corkscrews.start!(output: "\#{run}.cork"), Process.kill("KILL", $$)] } }
      Process.waitall.map(&:first)
    RUBY
    assert_equal [40, []], [Dir[path("*.cork")].size, Dir[path(".corkscrews-*")]]
    assert_empty Dir["/dev/shm/corkscrews-memory-{#{pids.map { |pid| pid.to_s(16) }.join(",")}}????????"]
  end

  def test_no_file_is_replaced_unless_it_is_a_recording_and_there_is_a_new_one
    record("sample", "sleep 0.05")
    before = %w[app.rb profile.cork].map { |name| File.binread(path(name)) }
    assert_match(/app.rb is no recording/, corkscrews("sample", "-o", "app.rb", "--", RUBY, "app.rb").err)
    assert_match(/no recording/, execute(RUBY, "-rcorkscrews", "-e", "Corkscrews.sample(output: 'app.rb') {}").err)
    corkscrews("sample", "--", "sh", "-c", "exit 1")
    corkscrews("sample", "--", RUBY, "app.rb", rlimit_fsize: 0)
    corkscrews("compare", "-o", "app.rb", "--", "false", "--", "false")
    corkscrews("report", "-o", "app.rb", "missing.cork")
    assert_equal(before, Dir.children(@folder).sort.map { |name| File.binread(path(name)) })
  end

  def test_a_recording_from_ruby_goes_on_through_exec_daemon_and_a_change_of_user
    File.chmod(0o777, @folder)
    calls = "100.times { work }"
    changes = ["exec(RbConfig.ruby, '-e', '') if 100.times { work }", "Process.daemon(true, true)"]
    changes << "Process::Sys.setuid(65_534)" if Process.uid.zero?
    changes.each do |change|
      evaluate_whole(["def work = 1", RECORDERS["a.cork"], calls, change, calls, "stop.call"].join("\n"))
      assert_equal [200, []], [calls_in(json("a.cork"))["Object#work"], json("a.cork")[:warnings]], change
    end
  end

  def test_in_a_fork_start_and_stop_agree
    ending = evaluate(<<~RUBY)
      Corkscrews.start!(mode: :sample)
      Process.wait2(fork do
        refused = (Corkscrews.start!(output: "b.cork") rescue $!.message)
        Corkscrews.stop! && Corkscrews.start!(mode: :gc, output: "b.cork")
        exit(refused == "Already recording" && Corkscrews.stop!.kind == :gc)
      end).last.exitstatus
    RUBY
    assert_equal 0, ending
  end

  def test_code_that_comes_and_goes_is_let_go
    alive = evaluate(<<~RUBY)
      Base = Class.new
      Corkscrews.sample(sample_period_ms: 0.1) do
        3000.times { |n| Class.new(Base) { class_eval "def run = sleep(0.0001)" }.new.run && (n % 200).zero? && GC.start }
        GC.start
        $alive = Base.subclasses.size
      end
      $alive
    RUBY
    assert_operator alive, :<, 700
  end

  def test_objects_that_only_a_method_holds_are_let_go
    alive = evaluate(<<~RUBY)
      Thing = Class.new
      module Role; def run = sleep(0.0001); end
      def extended(thing, _) = thing.extend(Role).run
      def own(thing, name) = thing.instance_eval("def run = eval('sleep(0.0001)', nil, '\#{name}'); run")
      def closure(thing, name)
        send(Object.define_method(name) { 1.times { thing && sleep(0.0001) } })
        Object.remove_method(name)
      end
      Corkscrews.sample(sample_period_ms: 0.1) do
        $alive = %i[extended own closure].map do |way|
          300.times { |n| send(way, Thing.new, "m\#{n}") }
          2.times { GC.start || sleep(0.15) }
          GC.start || ObjectSpace.each_object(Thing).count
        end
      end
      $alive
    RUBY
    assert_operator alive.max, :<, 10
  end

  def test_a_minor_collection_frees_an_object_whose_own_method_was_sampled
    alive = evaluate(<<~RUBY)
      Thing = Class.new
      module Role; def run = sleep(0.002) && Object.new; end
      GC.disable
      %i[sample memory].map do |mode|
        Corkscrews.public_send(mode, allocations: 1) do
          Thread.new { 40.times { Thing.new.extend(Role).run } }.join
          3.times { sleep 0.1 }
          GC.start(full_mark: false)
          $alive = ObjectSpace.each_object(Thing).count
        end
        GC.start || $alive
      end
    RUBY
    assert_operator alive.max, :<, 5
  end

  def test_code_that_minor_collections_pass_over_keeps_its_place_and_name
    record("sample", <<~RUBY)
      calls = Array.new(400) { |n| eval("def step\#{n} = sleep(0.001)") }
      4.times { GC.start(full_mark: false) }
      calls.each { send(_1) }
      4.times { sleep(0.05) && GC.start(full_mark: false) }
      calls.each_slice(2) { |dropped, _| Object.remove_method(dropped) }
      GC.verify_compaction_references(toward: :empty, expand_heap: true)
      Array.new(200) { |n| eval("def other\#{n} = sleep(0.001)") }.each { send(_1) }
    RUBY
    assert_equal([400, 200], [/#step/, /#other/].map { |name| json[:methods].count { name.match?(_1[:name]) } })
  end

  def test_the_program_sees_the_same_methods_and_ancestors
    source = <<~RUBY
      require "minitest"
      class Minitest::Test; alias_method :run_without_agent, :run; def run = run_without_agent; end
      class Job; private def work = 1; end
      Class.new(Minitest::Test) { def test_a = assert(Job.new.send(:work)) }.new("test_a").run
      p Job.private_instance_methods(false), Job.ancestors.size, Minitest::Test.ancestors.size, Thread.list.size
    RUBY
    report = record("run", source, "--progress-method", "Job#work")
    assert_equal succeed(RUBY, "app.rb").out, @run.out
    assert_equal({ "Job#work" => 1, "examples" => 1, "whole run" => 1 },
                 report[:points].to_h { _1.values_at(:name, :visits) })
  end

  def test_an_experiment_switches_fibers_only_where_the_scheduler_does
    record("run", <<~RUBY, "--wait", "app.rb:10", "--speedup", "75")
      require "#{ROOT}/bench/truth/scheduler"
      class Scheduler; def io_write(io, buffer, *) = Fiber.blocking { io.syswrite(buffer.get_string) }; end
      log, stop, switches = File.open("log", "w").tap { _1.sync = true }, Time.now + 3, 0
      Thread.new { loop { sleep(0.002) && 20_000.times {} } }
      Fiber.set_scheduler(Scheduler.new)
      4.times do |own|
        Fiber.schedule do
          while Time.now < stop
            Corkscrews.progress
            sleep 0.004
            log.write($last = own)
            switches += 1 if $last != own
      end end end
      Fiber.set_scheduler(nil)
      print switches
    RUBY
    assert_equal "0", @run.out
  end

  def test_later_recordings_leave_the_jits_code_alone
    skip "this Ruby has no YJIT" unless defined?(RubyVM::YJIT)
    compiled = evaluate(<<~RUBY, env: { "RUBY_YJIT_ENABLE" => "1" })
      require "minitest"
      def work = 100.times.sum { |number| number * 2 }
      Array.new(8) do
        Corkscrews.sample { nil }
        before = RubyVM::YJIT.runtime_stats[:inline_code_size]
        100.times { work }
        RubyVM::YJIT.runtime_stats[:inline_code_size] - before
      end
    RUBY
    assert_equal [0] * 4, compiled.last(4)
  end

  def test_an_idle_process_is_not_ticked
    ticks = evaluate("Corkscrews.sample { sleep 1 }; Corkscrews::Record.snapshot[:monitor_ticks]")
    assert_operator ticks, :<, 200
  end

  def test_no_shared_memory_outlives_a_kill
    corkscrews("sample", "--", RUBY, "-e", "File.write('pids', [$$, Process.ppid].join(' ')); sleep 9") do |pid|
      await("the program") { File.size?(path("pids")) } && Process.kill("KILL", -pid)
    end
    makers = -> { File.readlines("/proc/sysvipc/shm").map { |line| line.split[4] } }
    assert await("the segments to go") { !makers.call.intersect?(File.read(path("pids")).split) }
  end

  def test_a_real_time_signal_and_a_stop_pass_through_the_command
    source = "trap(40) { print :got }; Process.kill('STOP', $$); File.write('on', ''); sleep 0.5"
    result = corkscrews("sample", "-q", "--", RUBY, "-e", source) do |pid|
      await("the command to stop") { File.read("/proc/#{pid}/stat").match?(/\) T /) }
      Process.kill("CONT", -pid)
      await("the program") { File.exist?(path("on")) } && Process.kill(40, pid)
    end
    assert_equal ["got", 0], [result.out, result.ending]
  end

  def test_a_limit_on_file_size_does_not_kill_the_program
    RECORDERS.each_value do |start|
      assert_equal 7, evaluate("def work = 1; #{start}; 500_000.times { work }; stop.call; 7", rlimit_fsize: 50_000)
      assert_equal 1, @run.err.lines.size, @run.err
    end
  end

  def test_a_bad_scope_or_threshold_gets_one_short_message
    [%w[sample --scope \[ -- true], %w[diff --threshold -1 a b]].each do |arguments|
      result = corkscrews(*arguments)
      assert_equal 2, result.ending
      assert_match(/\Acorkscrews: .{0,20}(scope|threshold).{0,100}\n\z/, result.err)
    end
  end

  private

  # A daemon keeps the pipes open until it ends.
  def evaluate_whole(source) = succeed(RUBY, "-rcorkscrews", write("app.rb", source))
end
