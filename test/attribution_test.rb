# frozen_string_literal: true

require "test_helper"

# Time goes to the code that spent it, under a name that lasts.
class AttributionTest < CorkscrewsTest
  JITS = [{}, *([{ "RUBY_YJIT_ENABLE" => "1" }] if defined?(RubyVM::YJIT))].freeze

  def test_a_long_instruction_or_c_call_is_not_billed_to_the_next_method
    JITS.each do |env|
      report = record("sample", <<~RUBY, env: env)
        BIG = 7**20_000
        def empty = nil
        def multiply = (BIG * BIG; empty)
        def sort(list) = (list.sort; empty)
        list = Array.new(5000) { rand }
        600.times { multiply || sort(list) }
      RUBY
      assert_operator share(report, "Object#empty"), :<, 0.02
      assert_operator share(report, "Object#multiply") + share(report, "Object#sort"), :>, 0.9
    end
  end

  def test_a_collection_sits_under_the_code_that_set_it_off
    record("sample", "def churn = 'a' * 900\ndef calm = nil\n1_000_000.times { churn && calm }")
    paths = report("-f", "folded", "--state", "gc", "profile.cork")
    assert_match(/Object#churn.*\(garbage collection\)/, paths)
    refute_match(/Object#calm/, paths)
  end

  def test_the_queue_for_the_gvl_is_its_own_cost
    report = record("sample", "Thread.new { loop {} }\n8.times { sleep 0.001 }")
    assert_operator method_in(report, "Kernel#sleep")[:self_ns] * 5, :<,
                    method_in(report, "(waiting for the GVL)")[:self_ns]
  end

  def test_a_wait_for_a_command_is_never_idle
    report = record("sample", "Thread.new { sleep }\ndef convert = Process.wait(spawn('sleep', '0.3'))\nconvert")
    assert_operator method_in(report, "Object#convert")[:total_ns], :>, 2.9e8
  end

  def test_names_are_the_same_in_every_run_and_say_what_a_person_would
    write("part.rb", "sleep 0.05")
    write("views/row.erb", "one\n<% sleep 0.05 %>")
    report = record("sample", <<~RUBY)
      require "erb"
      require_relative "part"
      def boot = -> { sleep 0.05 }
      boot.call
      Class.new { def run = sleep(0.05) }.new.run
      ERB.new(File.read("views/row.erb")).tap { |erb| erb.filename = File.expand_path("views/row.erb") }.result
    RUBY
    names = report[:methods].select { |method| method[:total_ns] > 4e7 }.map { |method| method[:name] }
    assert_empty ["<top part.rb>", "block in Object#boot", "views/row.erb"] - names
    assert_empty names.grep(/0x|\AObject#boot/)
    assert_includes report[:lines].map { |line| line.values_at(:file, :line) }, [path("views/row.erb"), 2]
  end

  def test_callees_add_up_with_blocks_and_recursion
    record("trace", "def leaf = sleep(0.01)\ndef down(n) = n.zero? ? leaf : [leaf, [1].each { down(n - 1) }]\ndown(5)")
    callees = report("--view", "callers",
                     "profile.cork").split("\n\n").grep(/\d  Object#down/).first.lines.grep(/ calls /)
    assert_in_delta 100, callees.sum(&:to_f), 3
  end

  def test_overlapping_pauses_and_tags_add_nothing_of_their_own
    report = record("sample", <<~RUBY, "--allocations", "1")
      def hidden(seconds) = Corkscrews.pause { sleep seconds }
      [Thread.new { hidden(0.1) }, Thread.new { hidden(0.3) }].each(&:join)
      1000.times { Corkscrews.tag(route: :a) { nil } }
    RUBY
    assert_operator share(json("profile.cork", "--idle"), "Object#hidden") * report[:total_ns], :<, 2e7
    assert_operator report[:allocations].select { |row| row[:line] == 3 }.sum { |row| row[:count] }, :<=, 1100
    assert_match(/cannot group by "user".*route/, corkscrews("report", "--group-by", "user", "profile.cork").err)
  end

  def test_a_collection_that_the_profiler_sets_off_loses_no_frame
    names = Array.new(300) { |index| "make#{index}" }
    source = [*names.map { |name| "def #{name} = Object.new" }, "GC.stress = true", *names, "GC.stress = false"]
    rows = record("sample", source.join("\n"), "--allocations", "1")[:allocations]
    assert_equal [*1..300], rows.select { |row| row[:class] == "Object" }.map { |row| row[:line] }.sort
  end

  def test_code_at_the_address_of_collected_code_has_its_own_name
    report = record("sample", <<~RUBY)
      (100...300).each do |index|
        RubyVM::InstructionSequence.compile("sleep 0.002", "part\#{index}.rb").eval
        GC.start(full_mark: false)
      end
    RUBY
    parts = report[:methods].filter_map { |method| method[:file].to_s[/part(\d+)/, 1]&.to_i }
    assert_equal [*100...300], parts.uniq.sort
  end

  def test_a_module_with_no_name_goes_by_its_class
    report = record("sample", <<~RUBY)
      class Plugin < Module; end
      [Module, Plugin].each { |kind| Object.new.extend(kind.new { def pause = sleep(0.02) }).pause }
    RUBY
    assert_equal ["#<Module>#pause", "#<Plugin>#pause"], report[:methods].map { _1[:name] }.grep(/pause/).sort
  end

  private

  def share(report, name)
    report[:methods].select { |method| method[:name] == name }.sum { _1[:total_ns] }.fdiv(report[:total_ns])
  end
end
