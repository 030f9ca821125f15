# frozen_string_literal: true

# 20,000 tests in 400 classes, of SECONDS in all (600), with deep and varied stacks and a few waits each.
require "minitest/autorun"

EACH = Float(ENV.fetch("SECONDS", "600")) / 20_000

# Methods that call one another at random.
module Shop
  300.times do |number|
    define_singleton_method(:"step#{number}") do |depth, random|
      next work if depth.zero?

      send(:"step#{(number + 1 + random.rand(depth > 6 ? 1 : 3)) % 300}", depth - 1, random)
    end
  end

  def self.work
    done = Process.clock_gettime(Process::CLOCK_MONOTONIC) + (EACH / 12)
    200.times { _1 * _1 } while Process.clock_gettime(Process::CLOCK_MONOTONIC) < done
    sleep EACH / 100
  end
end

400.times do |group|
  Object.const_set("Group#{group}Test", Class.new(Minitest::Test) do
    50.times { |number| define_method("test_#{number}") { 10.times { Shop.step0(30 + (group % 20), Random) } && pass } }
  end)
end
