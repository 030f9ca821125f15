# frozen_string_literal: true

# Prints how much each sampler slows the same work. Naming each frame at first sight counts too.

require "corkscrews"
require_relative "library_work"
require_relative "turns"

PEERS = {
  "stackprof" => ->(&work) { StackProf.run(mode: :wall, interval: 1000, raw: true, &work) },
  "vernier" => ->(&work) { Vernier.profile(interval: 1000, &work) }
}.select { |name, _| Harness.loadable?(name) && require(name) }

# The second unprofiled fork shows what the method cannot resolve.
SAMPLERS = { "nothing" => Turns::UNPROFILED.values.first,
             "Corkscrews" => ->(&work) { Corkscrews.sample(output: File::NULL, &work) }, **PEERS }.freeze

# Each of the other threads waits 150 frames deep, and wakes once a second.
among_threads = lambda do |&rest|
  (Integer(ARGV.first) - 1).times { Thread.new { LibraryWork.beneath(150) { loop { sleep 0.5 + rand } } } }
  rest.call
end

work = -> { LibraryWork.beneath(150) { 2.times { LibraryWork.rexml + LibraryWork.rdoc } } }
100.times { work.call }
Turns.print_slowdowns(SAMPLERS, rounds: Integer(ENV.fetch("ROUNDS", "21")), turns: 80, setting: among_threads, &work)
