# frozen_string_literal: true

# Two threads share a long job and many short ones, and whichever is free takes the next.
require_relative "support"

def video = Whole.wait(:video, 1.0) # method: video
def thumbnail = Whole.wait(:thumbnail, 0.05) # method: thumbnail

jobs = Queue.new([:video, *[:thumbnail] * 30]).close
Array.new(2) { Thread.new { while (job = jobs.pop) do send(job) end } }.each(&:join)
