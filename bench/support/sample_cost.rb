# frozen_string_literal: true

# Times the same work with each sampler on and off, in short pairs of alternating order.

require "corkscrews"
require_relative "harness"
require_relative "library_work"

SAMPLERS = { "Corkscrews" => ->(&work) { Corkscrews.sample(output: File::NULL, &work) } }.merge(
  { "stackprof" => ->(&work) { StackProf.run(mode: :wall, interval: 1000, raw: true, &work) },
    "vernier" => lambda { |&work|
                   Vernier.profile(interval: 1000, &work)
                 } }.select { |name, _| Harness.loadable?(name) && require(name) }
)

# Each of the other threads waits 150 frames deep, and wakes ten times a second.
(Integer(ARGV.first) - 1).times { Thread.new { LibraryWork.beneath(150) { loop { sleep 0.1 } } } }

def work = LibraryWork.beneath(150) { Harness.seconds { 4.times { LibraryWork.rexml + LibraryWork.rdoc } } }

# Starting, and naming frames at first sight, are paid once in a recording of any length.
def warm_work
  LibraryWork.beneath(150) { LibraryWork.rexml + LibraryWork.rdoc }
  work
end

def sampled(sampler)
  time = nil
  sampler.call { time = warm_work }
  time
end

20.times { work }
pairs = Array.new(Integer(ENV.fetch("PAIRS", "100"))) do |pair|
  SAMPLERS.transform_values do |sampler|
    with, without = pair.even? ? [sampled(sampler), warm_work] : [warm_work, sampled(sampler)].reverse
    100 * ((with / without) - 1)
  end
end
SAMPLERS.each_key { |name| puts format("  %-11s %s", name, Harness.median_with_range(pairs.map { _1[name] })) }
