# frozen_string_literal: true

# Prints how far each sampler is from the known shares of a seeded mix, in points, for its worst part.
require_relative "samplers"

TEXT = "ruby" * 25_000
NUMBER = 7**6000

def tiny(number) = number + 1

def tiny_methods
  count = 0
  count = tiny(count) while count < 4000
end

def long_instruction = "#{TEXT}#{TEXT}#{TEXT}#{TEXT}"
def c_call = NUMBER * NUMBER
def allocation = Array.new(1500) { Object.new }
def empty = nil

PARTS = %i[tiny_methods long_instruction c_call allocation empty].freeze

# The clock is read outside the parts, so that the shares are of their sum.
def mix(seconds, spent = Hash.new(0))
  random = Random.new(1)
  deadline = Harness.now + seconds
  while (began = Harness.now) < deadline
    part = PARTS.sample(random: random)
    send(part)
    spent[part] += Harness.now - began
  end
  spent
end

def shares(times) = PARTS.map { |part| 100.0 * times.fetch(part, 0) / times.values_at(*PARTS).compact.sum }

mix(0.3)
Samplers::TOTALS.each do |name, totals|
  spent = nil
  found = totals.call { spent = mix(Float(ENV.fetch("MIX_SECONDS", "30"))) }
  found = PARTS.to_h { |part| [part, found.sum { |label, weight| label.match?(/\A(Object#)?#{part}\z/) ? weight : 0 }] }
  worst = shares(spent).zip(shares(found)).map { |real, told| (real - told).abs }.max
  name == "Corkscrews" ? Harness.target("  #{name}", worst, ..1) : puts("  #{name}: #{worst.round(2)}")
end
