# frozen_string_literal: true

# A producer feeds three threads that each wait and then compute. The GVL sets the pace.
require_relative "support"

def list = Whole.wait(:list, 0.004) # method: list
def fetch = Whole.wait(:fetch, 0.02) # method: fetch
def resize = Whole.burn(:resize, 0.009) # method: resize

jobs = Queue.new
workers = Array.new(3) { Thread.new { [fetch, resize] while jobs.pop } }
120.times { |job| [list, jobs << job] }
jobs.close
workers.each(&:join)
