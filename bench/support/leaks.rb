# frozen_string_literal: true

# Usage: leaks.rb SHAPE SECONDS
# One leak of 4 MB a second or less, beside a bounded cache and much garbage. It prints the bytes leaked.

require "objspace"

Row = Struct.new(:id, :name)
KEPT = [] # rubocop:disable Style/MutableConstant
NUMBERS = [] # rubocop:disable Style/MutableConstant
SHAPES = {
  "small" => ->(round) { 100.times { KEPT << Row.new(round, nil) } },
  "huge" => ->(round) { KEPT << ("h" * 2_000_000) if (round % 500).zero? },
  "array" => ->(round) { 500.times { NUMBERS << round } },
  "closures" => ->(round) { 10.times { |index| KEPT << -> { round + index } } },
  "classes" => ->(_) { KEPT << Class.new },
  "none" => ->(_) {}
}.freeze

# With the VM's own objects, such as a closure's variables, which `memsize_of_all` leaves out.
def live_bytes = GC.start || ObjectSpace.count_objects_size[:TOTAL]

cache = {}
leak = SHAPES.fetch(ARGV[0])
before = live_bytes
began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
(1000 * Integer(ARGV[1])).times do |round|
  leak.call(round)
  cache[round] = "c" * 2000
  cache.shift if cache.size > 500
  300.times { |number| "garbage #{number}" * 5 }
  sleep [began + (round / 1000.0) - Process.clock_gettime(Process::CLOCK_MONOTONIC), 0].max
end
puts live_bytes - before - cache.sum { |_, text| ObjectSpace.memsize_of(text) }
