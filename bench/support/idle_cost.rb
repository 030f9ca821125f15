# frozen_string_literal: true

# What a causal run costs while no experiment is active, and what a progress point costs outside one.

require "corkscrews"
require_relative "library_work"
require_relative "turns"

work = lambda do |_turn|
  LibraryWork.rexml
  Corkscrews.progress
end
100.times(&work)
puts "with no experiment active, percent slower"
idle = { "Corkscrews" => ->(&rest) { Corkscrews.run(output: File::NULL, gc: true, speedup: 0, &rest) } }
Turns.print_slowdowns(idle, rounds: Integer(ENV.fetch("ROUNDS", "50")), parts: { "idle" => 0...80 },
                            bounds: { "idle" => 2 }, &work)

# A stand-in for the gem.
module Empty
  def self.progress(_name = :default) = nil
end

[Empty, Corkscrews].each do |owner|
  times = Array.new(15) { Harness.seconds { 1_000_000.times { owner.progress } } * 1000 }
  puts "#{owner}.progress, idle, in a loop: #{Harness.median(times).round} ns"
end
