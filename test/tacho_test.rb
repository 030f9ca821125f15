# frozen_string_literal: true

require "support/tch_reader"
require "test_helper"

# Tacho::Profile and its .tch files.
class TachoTest < CorkscrewsTest
  def test_the_file_holds_calls_returns_and_sections
    write("lib/other.rb", "class Other; def work = 1; end")
    evaluate(<<~RUBY)
      require "./lib/other"
      def work = Tacho.section("inner") { Other.new.work }
      profile = Tacho::Profile.new
      [profile.start("a.tch", "name"), profile.section(:outer) { work && nil }, profile.stop]
    RUBY
    records = TchReader.read(path("a.tch"))
    assert_equal "SBCBCREREF", records.map(&:letter).join
    assert_equal %w[name outer Object#work inner Other#work], records.filter_map(&:name)
    assert_equal([[path("app.rb"), 2], [path("lib/other.rb"), 1]], records.select(&:path).map { [_1.path, _1.line] })
    assert_equal [2, records.filter_map(&:id).reverse], [records.filter_map(&:id).uniq.size, records.filter_map(&:id)]
    assert_equal records.map(&:time).sort, records.map(&:time)
    assert_equal({ "outer" => 1, "Object#work" => 1, "inner" => 1, "Other#work" => 1 }, calls_in(json("a.tch")))
  end

  def test_the_stated_errors_leave_the_profile_idle_and_the_file_alone
    write("kept.tch", "kept")
    errors = evaluate(<<~RUBY)
      profile = Tacho::Profile.new
      [-> { profile.start("no/where.tch") }, -> { profile.start("kept.tch", "", :sun) }, -> { profile.start("kept.tch", "", "wall") },
       -> { profile.stop }, -> { profile.start("a.tch") || profile.start("kept.tch") }].map { _1.call rescue [$!.class, $!.message] }
    RUBY
    assert_equal [[RuntimeError, "Could not open file no/where.tch"],
                  [TypeError, "not valid value. Must be one of :wall, :process or :thread got :sun"],
                  [TypeError, "not valid value. Must be a symbol of one of :wall, :process or :thread"],
                  [RuntimeError, "Not currently recording"], [RuntimeError, "Already recording"]], errors
    assert_equal "kept", File.read(path("kept.tch"))
  end

  def test_a_profile_with_no_reference_is_finished_at_exit
    evaluate("def work = 1\nat_exit { work }\nTacho.start && nil\nGC.start\nwork")
    file = Dir.glob("tacho/*", base: @folder).first
    assert_match %r{\Atacho/\d{8}_\d{6}_\d{9}\.tch\z}, file
    records = TchReader.read(path(file))
    assert_equal [2, "F"], [records.count { |record| record.name == "Object#work" }, records.last.letter]
  end

  def test_profiles_overlap_and_restart_and_a_child_writes_nothing
    evaluate(<<~RUBY)
      def work = 1
      one, two = Array.new(2) { Tacho::Profile.new }
      one.start("1.tch"); work; two.start("2.tch", "", :process); work
      Process.wait(fork { 600_000.times { work }; one.stop })
      one.stop; work; one.start("3.tch"); work; two.stop; one.stop
    RUBY
    assert_equal([2, 3, 1],
                 %w[1.tch 2.tch 3.tch].map { |file| TchReader.read(path(file)).count { _1.name == "Object#work" } })
  end

  def test_on_the_thread_clock_no_time_wraps_or_steps_back
    evaluate(<<~RUBY)
      def work = 20_000.times.sum
      200.times { work }
      profile = Tacho::Profile.new
      profile.start("a.tch", "", :thread)
      Array.new(3) { Thread.new { 5.times { work; Thread.pass; Fiber.new { work }.resume } } }.each(&:join)
      profile.stop
    RUBY
    records = TchReader.read(path("a.tch"))
    records.group_by { |record| record.context&.first }.each_value { assert_equal _1.map(&:time).sort, _1.map(&:time) }
    assert_operator records.last.time, :<, 6e10
    assert_equal 30, method_in(json("a.tch"), "Object#work")[:calls]
  end

  def test_the_middleware_gives_each_request_its_own_calls
    evaluate(<<~RUBY)
      def one = sleep(0.05)
      def two = sleep(0.05)
      app = Tacho::Middleware.new(->(env) { [200, {}, Enumerator.new { |out| out << send(env["PATH_INFO"][1..]) }] })
      ["/one", "/two"].map { |name| Thread.new { app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => name).last.then { _1.each {}; _1.close } } }.each(&:join).size
    RUBY
    names = Dir.glob(path("tacho/*")).map { |file| TchReader.read(file).filter_map(&:name).grep(/GET|Object#/) }
    assert_equal [["GET /one", "Object#one"], ["GET /two", "Object#two"]], names.sort
  end

  def test_a_full_disk_stops_the_recording_and_not_the_program
    assert_equal :done, evaluate("def work = 1\nTacho::Profile.new.start('/dev/full')\n1_000_000.times { work }\n:done")
    assert_match %r{\Acorkscrews: .*cannot write /dev/full: No space left.*\n\z}, @run.err
  end

  def test_a_thread_of_the_program_can_read_the_trace_from_a_pipe
    assert_operator evaluate(<<~RUBY), :>, 200_000
      def work = 1
      reader, writer = IO.pipe
      reading = Thread.new { reader.read.bytesize }
      Tacho::Profile.new.tap { _1.start("/dev/fd/\#{writer.fileno}") }.tap { 10_000.times { work } }.stop
      writer.close
      reading.value
    RUBY
  end

  def test_it_reads_the_tacho_gems_files
    header = ->(letter, time) { [(time << 8) | letter.ord].pack("q<") }
    call = ->(time, line, tail, kept) { header["C", time] + [line, 9, 3, kept, 9 - kept, "run#{tail}"].pack("VVvvva*") }
    back = ->(time, id) { header["R", time] + [id].pack("V") }
    write("gem.tch", [header["S", 0], [0].pack("V"), "T", [1, 1].pack("VV"), back[-5, 4], call[0, 1, "/app/a.rb", 0],
                      call[10, 2, "b.rb", 5], back[15, 4], back[30, 9], header["F", 100]].join)
    assert_equal([["/app/a.rb", 80, 100], ["/app/b.rb", 20, 20]],
                 json("gem.tch")[:methods].map { _1.values_at(:file, :self_ns, :total_ns) })
  end
end
