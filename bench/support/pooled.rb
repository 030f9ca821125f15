# frozen_string_literal: true

# Jobs that hold a lock for a fifth of their time, so that it sets the ceiling only past five threads.
threads, seconds = ARGV.map(&:to_i)
lock = Mutex.new
now = -> { Process.clock_gettime(Process::CLOCK_MONOTONIC) }
deadline = now.call + seconds
job = lambda do
  sleep 0.016
  lock.synchronize { sleep 0.004 }
end

workers = Array.new(threads) do
  Thread.new do
    (0..).find { now.call > deadline || !(defined?(Corkscrews) ? Corkscrews.latency(:job, &job) : job.call) }
  end
end
puts "#{workers.sum(&:value).fdiv(seconds)} requests/s"
