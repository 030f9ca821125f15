# frozen_string_literal: true

# Seeded random walks over starts, stops, forks, daemons, execs, changes of user, closed descriptors and kills.

require "corkscrews"
require "json"
require "open3"
require "tmpdir"

WALKER = [RbConfig.ruby, File.join(__dir__, "walker.rb")].freeze
COMMAND = [RbConfig.ruby, File.expand_path("../../exe/corkscrews", __dir__)].freeze
FIRST = Integer(ENV.fetch("SEED", "1"))
WALKS = Integer(ENV.fetch("WALKS", "1000"))
PATIENCE = 60

# Every process of the walk holds the pipe, so its end is theirs. One walk in four is under the command.
def walk(seed, folder)
  command = [*COMMAND, %w[run trace sample gc memory][seed % 5], "-q", "--"] if (seed % 4).zero?
  Open3.popen2e(*command, *WALKER, seed.to_s, "8", chdir: folder, pgroup: true) do |_, output, waiter|
    Thread.new { output.read }.join(PATIENCE)&.value or Process.kill("KILL", -waiter.pid).then { "a hang" }
  end
end

def losses(text, folder)
  text.scan(/^traced (.*)/).flatten.tally.filter_map do |file, calls|
    report = JSON.parse(Corkscrews.load("#{folder}/#{file}").report(+"", format: :json))
    counted = report["methods"].find { |method| method["name"] == "Object#marker" }&.fetch("calls").to_i
    "#{file} lost calls in silence" if counted < calls && report["warnings"].empty? && !text.include?("corkscrews:")
  rescue Corkscrews::Error => e
    e.message unless text.include?("corkscrews:")
  end
end

def faults(seed)
  Dir.mktmpdir do |folder|
    File.chmod(0o777, folder)
    text = walk(seed, folder)
    foreign = Dir.glob("#{folder}/*.own").reject { |file| ["", "own"].include?(File.binread(file)) }
    drafts = -> { Dir.glob("#{folder}/**/.corkscrews-*") }
    sleep 1 if drafts.call.any?
    # A warning excuses a loss, but these files never stall.
    stalls = text.lines.grep(/not taking|taking nothing/)
    [*text.lines.grep_v(/\A(traced|corkscrews:) /).first(3), *stalls, *foreign, *drafts.call, *losses(text, folder)]
  end
end

def segments = File.readlines("/proc/sysvipc/shm").map { |line| line.split[1] }

before = segments
failed = (FIRST...(FIRST + WALKS)).count { |seed| faults(seed).each { |fault| puts "SEED=#{seed}: #{fault}" }.any? }
sleep 1
puts "#{WALKS} walks, #{failed} with a fault, #{(segments - before).size} segments of shared memory left"
exit failed.zero? && (segments - before).empty?
