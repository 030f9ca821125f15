# frozen_string_literal: true

# A parent hands jobs to two forks over pipes, one at a time, and then merges their answers.
require_relative "support"

def render = Whole.burn(:render, 0.03) # method: render
def store = Whole.wait(:store, 0.01) # method: store
def merge = Whole.burn(:merge, 0.4) # method: merge

workers = Array.new(2) do
  (jobs, to_worker), (from_worker, answers) = Array.new(2) { IO.pipe }
  [fork { 25.times { [jobs.gets, render, answers.puts("done")] } }, to_worker, from_worker]
end
workers.map { |_, to, from| Thread.new { 25.times { [to.puts("go"), from.gets, store] } } }.each(&:join)
Process.waitall
merge
