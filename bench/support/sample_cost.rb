# frozen_string_literal: true

# Prints how much each sampler slows the same work. Each recording is about a second long.

require "corkscrews"
require "floors"
require_relative "library_work"
require_relative "turns"

PEERS = {
  "stackprof" => ->(&work) { StackProf.run(mode: :wall, interval: 1000, raw: true, &work) },
  "vernier" => ->(&work) { Vernier.profile(interval: 1000, &work) }
}.select { |name, _| Harness.loadable?(name) && require(name) }

# The least that any sampler with no signals costs here: a thread that ticks, and asks for nothing.
TICKER = { "bare ticker" => ->(&work) { with_bare_ticker(&work) } }.freeze
OURS = { "Corkscrews" => ->(&work) { Corkscrews.sample(output: File::NULL, &work) } }.freeze

# Each of the other threads waits 150 frames deep, and wakes once a second.
among_threads = lambda do |&rest|
  (Integer(ARGV.first) - 1).times { Thread.new { LibraryWork.beneath(150) { loop { sleep 0.5 + rand } } } }
  rest.call
end

work = ->(turn) { LibraryWork.beneath(150) { turn.even? ? LibraryWork.rexml : LibraryWork.rdoc } }
100.times(&work)
rounds = Integer(ENV.fetch("ROUNDS", "50"))
{ OURS.merge(TICKER) => rounds, PEERS => rounds / 4 }.each do |tools, count|
  Turns.print_slowdowns(tools, rounds: count, turns: 60, setting: among_threads, &work) unless tools.empty?
end
