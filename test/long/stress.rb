# frozen_string_literal: true

# Starts and stops every kind of recording, from several threads, and forks while recording.

require "corkscrews"
require "tmpdir"

CYCLES = Integer(ENV.fetch("CYCLES", "10000"))
MOST_GROWTH_MB = 8

def work = Array.new(50) { +"garbage" }.size

def usage
  GC.start
  sleep 0.2
  status = File.read("/proc/self/status")
  { megabytes: status[/VmRSS:\s*(\d+)/, 1].to_i / 1024, threads: status[/Threads:\s*(\d+)/, 1].to_i,
    descriptors: Dir.children("/proc/self/fd").size, segments: File.readlines("/proc/sysvipc/shm").size }
end

def record(mode, folder, &)
  case mode
  when :tacho then Tacho::Profile.new.tap { |profile| profile.start("#{folder}/a.tch") }.tap(&).stop
  when :table then Corkscrews::GCProfiler.tap(&:enable).tap(&).tap(&:disable).clear
  when :run, :trace, :memory then Corkscrews.public_send(mode, output: "#{folder}/a.cork", &)
  else Corkscrews.sample(output: "#{folder}/a.cork", allocations: 10, &)
  end
end

# One cycle in three starts and stops on a new thread, and one in fifty forks.
def cycle(number, folder)
  once = lambda do
    record(%i[run trace sample tacho table memory sample][number % 7], folder) do
      Thread.new { work && Corkscrews.progress }.join
      status = (Process.wait2(fork { work && exit(7) }).last if (number % 50).zero?)
      abort "a child ended with #{status}" if status && status.exitstatus != 7
    end
  end
  (number % 3).zero? ? Thread.new(&once).join : once.call
end

# No thread here sleeps: forking beside a timed wait can hang the child in Ruby itself.
def under_load
  running = true
  threads = Array.new(2) { Thread.new { work && Thread.pass while running } }
  yield
ensure
  running = false
  threads.each(&:join)
end

folder = Dir.mktmpdir
pid = Process.pid
at_exit { FileUtils.rm_rf(folder) if Process.pid == pid }
under_load { [CYCLES, 500].min.times { |number| cycle(number, folder) } }
before = usage
under_load { CYCLES.times { |number| cycle(number, folder) } }
after = usage
puts "#{CYCLES} cycles", "before: #{before}", "after:  #{after}"
grown = after.reject { |name, value| value <= before[name] + (name == :megabytes ? MOST_GROWTH_MB : 0) }
abort "grown: #{grown.keys.join(", ")}" unless grown.empty?
