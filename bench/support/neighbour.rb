# frozen_string_literal: true

# Load that comes and goes, until its standard input is closed.
random = Random.new(Integer(ARGV.fetch(0)))
until $stdin.wait_readable(random.rand(0.2..3.0))
  ending = Time.now + random.rand(0.2..3.0)
  Array.new(100_000, &:to_s) while Time.now < ending
end
