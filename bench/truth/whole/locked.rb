# frozen_string_literal: true

# Four threads take turns in one lock. Only what they do inside it counts.
require_relative "support"

def prepare = Whole.wait(:prepare, 0.012) # method: prepare
def commit = Whole.wait(:commit, 0.010) # method: commit

lock = Mutex.new
Array.new(4) { Thread.new { 35.times { [prepare, lock.synchronize { commit }] } } }.each(&:join)
