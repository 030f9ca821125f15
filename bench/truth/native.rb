# frozen_string_literal: true

# Native code that runs without the GVL is a wait, and overlaps another thread's Ruby code.
require "zlib"
require_relative "support"

text = Random.new(1).bytes(40_000).unpack1("H*")
packed = SizedQueue.new(2)
Thread.new do
  while Truth.running?
    Truth.cost(:deflate, 2).times { Zlib::Deflate.deflate(text) } # wait: deflate
    packed << :block
  end
  packed.close
end

while packed.pop
  n = Truth.cost(:index, 20_000); n -= 1 while n > 0 # line: index
  sleep 0.003
  Truth.done
end
