# frozen_string_literal: true

# Compression lets go of the GVL, and runs beside a wait. A spinner polls until both are done.
require "zlib"
require_relative "support"

NOISE = Random.new(1).bytes(2_000_000)

def compress = Whole.cost(:compress, 16).round.times { Zlib.deflate(NOISE) } # method: compress
def sign = Whole.wait(:sign, 0.3) # method: sign
def index = Whole.burn(:index, 0.5) # method: index

threads = [Thread.new { compress }, Thread.new { sign }]
sleep 0.02 while threads.any?(&:alive?)
index
