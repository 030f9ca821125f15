# frozen_string_literal: true

require "test_helper"

# Run every mode under valgrind
class MemoryTest < CorkscrewsTest
  PROGRAM = <<~RUBY
    def work = Class.new { define_method(:run) { Array.new(20) { +"x" } } }.new.run
    busy = lambda do
      Array.new(2) { Thread.new { 10.times { work; sleep 0.001; Fiber.new { work }.resume; Corkscrews.progress } } }.each(&:join)
      Thread.new { sleep }.kill.join
      GC.start
    end
    Corkscrews::GCProfiler.enable
    Corkscrews.run(method: "Object#work", &busy).report(+"")
    Corkscrews.sample(allocations: 3, &busy).report(+"", format: :html)
    Corkscrews.trace(c_calls: true) { Tacho.start.tap { busy.call }.stop }.report(+"", format: :pprof)
    print Corkscrews::GCProfiler.result.size.positive?
  RUBY

  # CRuby's own scanning of stacks trips valgrind, so only faults whose innermost frames are ours count.
  def test_the_extension_touches_only_its_own_memory
    need "valgrind"
    flags = %w[--undef-value-errors=no --error-limit=no --num-callers=4 --fair-sched=yes --log-file=valgrind.log]
    assert_equal "true", succeed("valgrind", *flags, RUBY, "-rcorkscrews", write("app.rb", PROGRAM), patience: 900).out
    faults = File.read(path("valgrind.log")).split(/^==\d+== *$/).grep(/Invalid|Mismatched|overlap/)
    innermost = faults.map { |fault| fault.lines.grep(/ (at|by) 0x/).first(2).join }
    assert_empty innermost.grep(/corkscrews.so|\.rs:\d/)
  end
end
