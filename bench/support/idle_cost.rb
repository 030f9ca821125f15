# frozen_string_literal: true

# What a causal run costs while no experiment is active, and what a progress point costs outside one.

require "corkscrews"
require_relative "harness"
require_relative "library_work"

def work
  Harness.seconds do
    12.times do
      LibraryWork.rexml
      Corkscrews.progress
    end
  end
end

def profiled
  Corkscrews.start!(output: File::NULL, gc: true, speedup: 0)
  LibraryWork.rexml
  work.tap { Corkscrews.stop! }
end

slowdowns = Array.new(300) do |pair|
  with, without = pair.even? ? [profiled, work] : [work, profiled].reverse
  100 * ((with / without) - 1)
end
puts "with no experiment active the program slows by #{Harness.median_with_range(slowdowns)}% (target 2)"

# A stand-in for the gem.
module Empty
  def self.progress(_name = :default) = nil
end

[Empty, Corkscrews].each do |owner|
  times = Array.new(15) { Harness.seconds { 1_000_000.times { owner.progress } } * 1000 }
  puts "#{owner}.progress, idle, in a loop: #{Harness.median(times).round} ns"
end
