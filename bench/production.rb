# frozen_string_literal: true

# Attach to a cluster 100 times, and stay on in Redmine through outages (PARTS=attach,soak; MINUTES=30)

require "corkscrews/cli"
require "net/http"
require "time"
require_relative "../test/support/pyroscope_mock"
require_relative "support/redmine"

EVERY = 30
MINUTES = Float(ENV.fetch("MINUTES", "30"))
CLUSTER = ["#{Harness::ROOT}/bin/with-servers", "ruby", "-rpuma/cli", "-e", "Puma::CLI.new(ARGV).run", "--"].freeze
WATCHED = /\Apuma|\A[^ \0]*ruby.*corkscrews.sample/
APP = 'require "corkscrews/listen"; run ->(_) { [200, {}, [Array.new(2000, &:to_s).join]] }'

def family(pid) = Corkscrews::Native.family(pid)

def megabytes(pid) = File.read("/proc/#{pid}/status")[/VmRSS:\s*(\d+)/, 1].to_i / 1024.0

def usage(pid)
  sleep 1
  counts = %w[task fd].map { |list| family(pid).sum { |member| Dir.children("/proc/#{member}/#{list}").size } }
  [*counts, family(pid).sum { |member| megabytes(member) }]
end

def request(port)
  Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get("/").code }
rescue SystemCallError, IOError => e
  e.class.name
end

def attach_under_load(pid, port, times, file)
  answers = Hash.new(0)
  load = Thread.new { answers[request(port)] += 1 until Thread.current[:done] }
  %w[sample run gc memory trace].cycle.first(times).each do |mode|
    Harness.output(*Harness::CORKSCREWS, "attach", pid.to_s, "-q", "--mode", mode, "--duration", "0.3", "-o", file)
  end
  load.tap { load[:done] = true }.join
  answers
end

def attach(folder)
  port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
  File.write("#{folder}/config.ru", APP)
  pid = spawn(*CLUSTER, "-s", "--preload", "-w2", "-t4:4", "-b", "tcp://127.0.0.1:#{port}", "#{folder}/config.ru")
  3000.times { request(port) == "200" ? break : sleep(0.1) }
  before, after = [25, 100].map { |times| [attach_under_load(pid, port, times, "#{folder}/a.cork"), *usage(pid)] }
  Harness.target("failed requests of #{after.first.values.sum}", after.first.except("200").values.sum, 0)
  %w[threads descriptors].each.with_index(1) { |name, at| Harness.target("more #{name}", after[at] - before[at], ..0) }
  Harness.target("more megabytes, over 3 processes", after.last - before.last, ..6)
ensure
  Process.kill("TERM", pid) && Process.wait(pid) if pid
end

def outages(folder, servers)
  sleep MINUTES * 10
  port = URI(servers.first.url).port
  servers.first.stop
  sleep MINUTES * 10
  servers << PyroscopeMock.new(port)
  system("dd", "if=/dev/zero", "of=#{folder}/filler", "bs=1M", err: File::NULL)
  sleep 60
  File.delete("#{folder}/filler")
end

# Those of the server, and of the command that records it.
def watch_memory(readings)
  loop do
    sleep EVERY
    pids = family(Process.pid).select { |pid| File.read("/proc/#{pid}/cmdline").match?(WATCHED) }
    readings << pids.last(2).map { |pid| megabytes(pid) }
  end
end

def check_periods(folder, servers)
  files = Dir.glob("#{folder}/*.cork")
  gaps = files.map { |file| Time.parse(File.basename(file)[/.*?Z/]) }.each_cons(2).map { |one, other| other - one }
  Harness.target("of #{files.size} periods, those that follow a gap", gaps.count { |gap| (gap - EVERY).abs > 0.1 }, 0)
  pushed = servers.flat_map(&:pushes).select { |push| push.type == "wall" }.uniq { |push| push.query["from"] }
  Harness.target("periods pushed", pushed.size, files.size..)
  Harness.target("pushes refused", servers.sum { |server| server.faults.size }, 0)
  puts "megabytes a minute: #{(files.sum { |file| File.size(file) } / 1e6 / MINUTES).round(1)}"
end

def soak(_folder)
  Redmine.set_up
  folder = FileUtils.mkdir_p(Redmine.outside("/out/periods")).first
  Harness.output("mount", "-t", "tmpfs", "-o", "size=500m", "tmpfs", folder)
  servers = [PyroscopeMock.new]
  watchers = [Thread.new { outages(folder, servers) }, Thread.new(readings = []) { watch_memory(_1) }]
  flags = ["--every", EVERY.to_s, "-o", "/out/periods", "--push", servers.first.url, "--app", "redmine"]
  puts Redmine.serve((60 * MINUTES).round, "corkscrews", "sample", *flags, "--")
  watchers.each(&:kill)
  check_periods(folder, servers)
  %w[command server].zip(readings.select { _1.size == 2 }.transpose) do |name, sizes|
    thirds = sizes.each_slice((sizes.size / 3.0).ceil).map { |third| Harness.median(third).round }
    Harness.target("the #{name}'s megabytes by thirds, #{thirds}: growth in the last", thirds[2] - thirds[1], ..10)
  end
ensure
  system("umount", folder) if folder
end

Dir.mktmpdir { |folder| Harness.run_parts(%w[attach soak]) { |part| send(part, folder) } }
