# frozen_string_literal: true

# Threads wake while the collector compacts a heap of mostly pinned pages. Nothing reads a protected page.

gate = Queue.new
old = Array.new(200_000) { |number| [number] }
pinned = old.each_slice(10).map(&:first).each_with_object({}.compare_by_identity) { |array, set| set[array] = true }
kept = []
done = false
threads = Array.new(100) do
  1600.times { |number| kept << [number] }
  Thread.new { sleep(rand / 20) until gate.pop || done }
end
old = old.each_slice(3).map(&:first)
GC.start
gate.close
4.times { sleep(0.02) && GC.compact }
done = true
threads.each(&:join)
p GC.stat(:read_barrier_faults), old.size, pinned.size, kept.sum(&:first)
