# frozen_string_literal: true

# Prints how much each sampler slows the same work.

require "floors"
require_relative "library_work"
require_relative "samplers"
require_relative "turns"

# The least that any sampler with no signals costs here, and the least for one that reads stacks and times waits.
FLOORS = { "bare ticker" => ->(&work) { with_ticker(1, false, &work) },
           "stripped" => ->(&work) { with_ticker(1, true) { with_wait_hooks(&work) } } }.freeze
OURS = { "Corkscrews" => ->(&work) { Corkscrews.sample(output: File::NULL, &work) } }.freeze

# Each of the other threads waits 150 frames deep, and wakes once a second.
among_threads = lambda do |&rest|
  (Integer(ARGV.first) - 1).times { Thread.new { LibraryWork.beneath(150) { loop { sleep 0.5 + rand } } } }
  rest.call
end

work = ->(turn) { LibraryWork.beneath(150) { turn.even? ? LibraryWork.rexml : LibraryWork.rdoc } }
# In a heap with no room to spare, a few more objects make it grow or collect in full, which moves the time either way.
Array.new(20_000) { |size| "x" * (size % 600) }.tap { 100.times(&work) }
rounds = Integer(ENV.fetch("ROUNDS", "24"))
second = (100 / Harness.seconds { 100.times(&work) }).round
parts = { "first second" => 0...second, "steady" => second...(2 * second) }
bounds = ENV["ONE_CORE"] ? {} : { "first second" => 2, "steady" => 0.5 }
Turns.print_slowdowns(OURS.merge(FLOORS), rounds:, parts:, bounds:, setting: among_threads, &work)
if Samplers::PEERS.any?
  Turns.print_slowdowns(Samplers::PEERS, rounds: rounds / 4, parts:, setting: among_threads,
                        &work)
end

# The first figure of schedstat is a thread's nanoseconds on a CPU.
Corkscrews.sample(output: File::NULL) do
  seconds = Harness.seconds { 400.times(&work) }
  Harness.target("  ticks a second", (Corkscrews::Record.snapshot[:monitor_ticks] / seconds).round, 990..1010)
  own = Dir["/proc/self/task/*"].select { |task| File.read("#{task}/comm").start_with?("corkscrews") }
  puts format("  its own threads use %.1f%% of a core", own.sum { File.read("#{_1}/schedstat").to_i } / 1e7 / seconds)
end
