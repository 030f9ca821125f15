# frozen_string_literal: true

# Prints what this gem's tracers, or the peers, add to each Ruby call of one workload.

require "floors"
require_relative "library_work"
require_relative "turns"

side, name, folder = ARGV
def fib(number) = number < 2 ? number : fib(number - 1) + fib(number - 2)
work = name == "fib" ? ->(_turn) { fib(24) } : ->(_turn) { LibraryWork.public_send(name) }

tch = ->(&block) { Tacho::Profile.new.tap { |profile| profile.start("#{folder}/a.tch", "", :wall) }.tap(&block).stop }
tools = if side == "corkscrews"
          require "corkscrews"
          { "times alone" => ->(&block) { with_call_hook(true, &block) }, ".tch" => tch,
            ".cork" => ->(&block) { Corkscrews.trace(output: "#{folder}/a.cork", &block) } }
        else
          { "tacho/tacho" => tch, "ruby-prof" => ->(&block) { RubyProf::Profile.profile(&block) } }
            .select { |library, _| Harness.loadable?(library) && require(library) }
        end
exit if tools.empty?
tools = { "empty hook" => ->(&block) { with_call_hook(false, &block) }, **tools }

turns, rounds = side == "corkscrews" ? [60, Integer(ENV.fetch("ROUNDS", "15"))] : [20, 5]
20.times(&work)
added = lambda do |ends|
  Array.new(rounds) do
    Dir["#{folder}/a.*"].each { |file| File.delete(file) }
    Turns.pairs(tools, turns:, ends:, &work)
         .transform_values { |pairs| Harness.median(pairs.map { |with, without| with - without }) }
  end
end
whole, steady = [true, false].map(&added)

# Last, because tracing changes a process for good.
calls = 0
TracePoint.new(:call) { calls += 1 }.enable { work.call(0) }
tools.each_key do |tool|
  nanoseconds = 1e9 * Harness.median(whole.map { _1[tool] }) / calls
  ratios = [whole, steady].map { |results| results.map { |result| result[tool] / result["empty hook"] } }
  puts format("  %-12s %6.0f  %s, steady %s", tool, nanoseconds, *ratios.map { Harness.median_with_range(_1, 2) })
  Harness.target("  #{tool}", Harness.median(ratios.first), ..1.25) if tool.start_with?(".")
end
