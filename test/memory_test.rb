# frozen_string_literal: true

require "support/programs"
require "test_helper"
require "zlib"

# What stays alive, and what keeps growing.
class MemoryTest < CorkscrewsTest
  parallelize_me!

  def test_a_leak_is_told_from_a_cache_and_from_garbage
    memory = record("memory", Programs::LEAKING, "--holders")
    leak, cache = memory[:retained]
    assert_equal ["leaks", [leak]], [memory[:verdict], memory[:retained].select { |row| row[:growing] }]
    assert_equal [path("app.rb"), 4, "String"], leak.values_at(:file, :line, :class)
    assert_in_epsilon 3000 * 4241, leak[:bytes], 0.2
    assert_in_epsilon 200 * 5041, cache[:bytes], 0.4
    assert_equal "KEPT (Array) → String", leak[:held_by]
    assert_match(/^app.rb:4 keeps \d+.\d MB more each minute/, report("profile.cork"))
    assert_includes Zlib.gunzip(report("-f", "pprof", "profile.cork")), "inuse_space"
  end

  def test_a_diff_holds_growth_against_a_threshold
    write("app.rb", Programs::LEAKING)
    { "old.cork" => { "FIXED" => "1" }, "new.cork" => {} }.each do |file, env|
      succeed(*COMMAND, "memory", "-q", "-o", file, "--", RUBY, "app.rb", env: env)
    end
    assert_equal "no_leak", json("old.cork")[:verdict]
    grown = corkscrews("diff", "--threshold", "50", "old.cork", "new.cork")
    assert_equal 1, grown.ending
    assert_match(/^Still alive: .*\n\n.*\n.*String from block in <main>/, grown.out)
    succeed(*COMMAND, "diff", "--threshold", "50", "new.cork", "old.cork")
  end

  def test_a_short_run_cannot_tell
    assert_equal "cant_tell", record("memory", "A = Array.new(1000) { 'a' * 1000 }")[:verdict]
  end

  def test_objects_are_followed_through_compaction_and_forks_and_never_kept_alive
    memory = record("memory", <<~RUBY, "--allocations", "1")
      Kept = Class.new
      Dropped = Class.new
      Process.wait(fork do
        $kept = Array.new(20_000) { [Kept.new, Dropped.new] }.map(&:first)
        GC.start
        GC.verify_compaction_references(toward: :empty, expand_heap: true)
        $kept.fill(nil, 0, 5000)
      end)
    RUBY
    objects = memory[:retained].to_h { |row| row.values_at(:class, :objects) }
    assert_in_delta 15_000, objects["Kept"], 5
    assert_operator objects.fetch("Dropped", 0), :<, 5
  end

  def test_the_young_and_the_old_go_with_the_collection_that_frees_them
    memory = record("memory", <<~RUBY, "--allocations", "1")
      Young, Old, Kept = Array.new(3) { Class.new(String) }
      make = ->(kind) { Array.new(5000) { kind.new.tap(&:object_id) } }
      $old = make[Old]
      4.times { GC.start(full_mark: false) }
      $old = nil
      Thread.new { make[Young] && nil }.join
      GC.start(full_mark: false, immediate_sweep: false)
      GC.start(immediate_mark: false, immediate_sweep: false)
      # These take the places of the dead.
      $kept = Array.new(4) { make[Kept] }
    RUBY
    objects = memory[:retained].to_h { |row| row.values_at(:class, :objects) }
    assert_equal({ "Kept" => 20_000 }, objects.slice("Young", "Old", "Kept"))
  end

  def test_a_marking_that_goes_unheard_in_a_pause_leaves_no_dead_object_followed
    evaluate(<<~RUBY)
      require "fiddle"
      VM = Fiddle.dlopen(nil)
      def call(name, *words) = Fiddle::Function.new(VM[name], words.map { :long }, :void, need_gvl: true).call(*words)
      Dropped, Kept = Array.new(2) { Class.new }
      Corkscrews.memory(allocations: 1) do
        $dropped = Array.new(5000) { Dropped.new }
        Corkscrews.pause do
          $dropped = nil
          # It collects as a time slice ends, and Ruby fires no event inside that one.
          call("rb_add_event_hook", VM["rb_gc"], 0x40000, 0)
          before = GC.stat(:major_gc_count)
          Array.new(2) { Thread.new { nil while GC.stat(:major_gc_count) == before } }.each(&:join)
          call("rb_remove_event_hook", VM["rb_gc"])
          sleep 0.2
          $unseen = Array.new(20_000) { Kept.new }
        end
      end
      nil
    RUBY
    assert_empty(json[:retained].select { |row| %w[Dropped Kept].include?(row[:class]) && row[:objects] > 50 })
  end

  # Ruby 4.0 has one list for any object's flags, and a dump collects while it reads that when its buffer fills.
  def test_a_dump_of_an_object_keeps_its_own_flags
    flags = evaluate(<<~RUBY)
      require "objspace"
      texts = (3860..3990).map { |size| "x" * size }
      4.times { GC.start }
      flags_of = ->(text) { ObjectSpace.dump(text)[/"flags".*/] }
      seen = texts.map(&flags_of)
      Corkscrews.memory(allocations: 1) do
        GC.stress = 1 # minor collections
        seen += texts.map(&flags_of)
        GC.stress = false
      end
      seen.uniq
    RUBY
    assert_match(/\A"flags".*"old":true.*\z/, flags.join("\n"))
  end

  def test_a_block_forces_no_collection_unless_asked
    counts = evaluate(<<~RUBY)
      GC.disable
      [false, true].map do |collect|
        before = GC.count
        Corkscrews.memory(collect: collect) { Corkscrews.tag(route: "/a") { $kept = "a" * 1_000_000 } }
        [GC.count - before, GC.disable]
      end
    RUBY
    assert_equal [[0, true], [1, true]], counts
    assert_in_epsilon 1_000_000, json[:by_tag].first[:bytes], 0.01
  end

  def test_the_search_for_holders_is_silent_and_safe_in_mid_sweep
    evaluate(<<~RUBY, env: { "RUBYOPT" => "-w" })
      def never_called = $never_set
      20.times do
        Corkscrews.memory(holders: true) do
          $kept = Array.new(2000) { [[+"a"]] }.first(10)
          GC.start(immediate_sweep: false)
        end
      end
    RUBY
    assert_equal ["", true], [@run.err, json[:retained].any? { |row| row[:held_by]&.start_with?("$kept") }]
  end

  def test_growth_outside_ruby_is_named_as_such
    memory = record("memory", <<~RUBY)
      libc = Fiddle.dlopen(nil) if require "fiddle"
      fill = Fiddle::Function.new(libc["memset"], [Fiddle::TYPE_VOIDP, Fiddle::TYPE_INT, Fiddle::TYPE_SIZE_T], 0)
      700.times { fill.call(Fiddle.malloc(100_000), 1, 100_000) || sleep(0.005) }
    RUBY
    assert_equal "malloc", memory.dig(:by_process, 0, :unexplained, :cause)
    assert_match(/outside Ruby's objects.*C extension/m, report("profile.cork"))
  end
end
