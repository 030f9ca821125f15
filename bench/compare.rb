# frozen_string_literal: true

# Check compare's gate beside a busy neighbour and hyperfine (TRIES=20; ONLY=rdoc; PARTS=gate,silence,redmine)
require "fileutils"
require "shellwords"
require_relative "support/redmine"
require_relative "support/shop"

TRIES = Integer(ENV.fetch("TRIES", "20"))
# Of each program: the tries with no change, and those of each kind that hyperfine repeats.
UNCHANGED = Integer(ENV.fetch("UNCHANGED", 2 * TRIES))
PEER_TRIES = Integer(ENV.fetch("PEER_TRIES", UNCHANGED))
PROGRAMS = %w[rdoc erb yaml].select { |name| Harness.chosen?(name) }
# CPU seconds in the rounds of one run.
WORK = 0.4
GATE = %w[compare -q -f json --base HEAD --together --threshold 1].freeze

def git(*words) = Harness.output("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", *words)

# The least of several, since noise only adds.
def cpu_seconds(command, rounds)
  File.write("rounds.txt", rounds)
  Array.new(7) { children_cpu.then { |before| Harness.output(*command) && (children_cpu - before) } }.min
end

def children_cpu = Process.times.then { |times| times.cutime + times.cstime }

# Yields the command, the committed rounds, and how many more make the whole run 3% more work.
def in_repository(name)
  Dir.mktmpdir do |folder|
    Dir.chdir(FileUtils.mkdir_p("#{folder}/app").first) do
      FileUtils.cp("#{__dir__}/compare/work.rb", ".")
      File.write("input.md", File.foreach("#{Harness::ROOT}/ARCHITECTURE.md").first(25).join)
      command = [RbConfig.ruby, "work.rb", name]
      start = cpu_seconds(command, 1)
      round = (cpu_seconds(command, 301) - start) / 300
      File.write("rounds.txt", rounds = (WORK / round).round)
      [%w[init -q], %w[add .], %w[commit -q -m work]].each { |words| git(*words) }
      FileUtils.cp_r(".", "../old")
      yield command, rounds, (0.03 * (start + (rounds * round)) / round).ceil
    end
  end
end

def gate(command)
  out = status = nil
  seconds = Harness.seconds { out, _, status = Open3.capture3(*Harness::CORKSCREWS, *GATE, "--", *command) }
  result = Harness.parse(out)
  cpu = result[:measures].find { |measure| measure[:name] == "cpu" }
  { **cpu, margin: cpu[:high] - cpu[:change], fails: !status.success?, seconds:, **result.slice(:pairs, :warnings) }
end

# It gets as many runs, and its times get the same kind of interval and gate.
def hyperfine(command, runs)
  Harness.output("hyperfine", "-N", "--style", "none", "-w", "1", "-r", runs.to_s, "--export-json", "../times.json",
                 ["env", "-C", "../old", *command].shelljoin, ["env", "-C", ".", *command].shelljoin)
  old, new = Harness.parse(File.read("../times.json"))[:results]
  margin = 200 * Math.hypot(old[:stddev], new[:stddev]) / Math.sqrt(runs) / old[:mean]
  change = 100 * ((new[:mean] / old[:mean]) - 1)
  { change:, margin:, fails: change - margin > 1 }
end

def summary(name, results)
  figures = %i[change margin seconds].select { results.first.key?(_1) }.map do |figure|
    "#{figure} #{Harness.median_with_range(results.map { _1[figure] }, 2)}"
  end
  puts "  #{name}: fails #{results.count { _1[:fails] }} of #{results.size}, #{figures.join(", ")}"
end

def tries(title, count, command)
  ours = Array.new(count) { gate(command) }
  summary("#{title}, compare (#{ours.count { _1[:warnings].any? }} with a warning)", ours)
  peer = system("command -v hyperfine >/dev/null") && ours.first(PEER_TRIES).map { hyperfine(command, _1[:pairs]) }
  peer ? summary("#{title}, hyperfine", peer) : puts("  no hyperfine here")
  ours
end

def gates
  PROGRAMS.each do |name|
    in_repository(name) do |command, rounds, more|
      puts "#{name}: #{rounds} rounds, and #{more} more"
      Harness.beside_neighbours do
        same = tries("unchanged", UNCHANGED, command)
        File.write("rounds.txt", rounds + more)
        caught = tries("3% more", TRIES, command).count { _1[:fails] && _1[:margin] <= 1 && _1[:seconds] <= 60 }
        Harness.target("  caught within 60 s and 1 point, of #{TRIES}", caught, (0.95 * TRIES).ceil..)
        Harness.target("  false failures, of #{UNCHANGED}", same.count { _1[:fails] }, ..(UNCHANGED / 40))
      end
    end
  end
end

def silence
  in_repository(PROGRAMS.first) do |command|
    File.write("nap.txt", 0.03 * WORK)
    results = Harness.beside_neighbours { Array.new(TRIES) { gate(command) } }
    Harness.target("an added sleep passes in silence", results.count { !_1[:fails] && _1[:warnings].empty? }, 0)
  end
  Harness.target("a variant that answers with errors passes", [404, 500].count { |status| errors_pass?(status) }, 0)
end

def errors_pass?(status)
  serve = lambda do |code|
    server = "Puma::Server.new(->(_) { [#{code}, {}, []] }).tap { _1.add_tcp_listener('127.0.0.1', ENV['PORT']) }"
    ["--", "ruby", "-rpuma", "-rpuma/server", "-e", "#{server}.run.join"]
  end
  _, errors, = Open3.capture3(Shop::SERVERS, "corkscrews", "compare", "-q", "--together", "--threshold", "1", "--load",
                              "wrk -t1 -c1 -d1 http://127.0.0.1:$PORT/", *serve.call(200), *serve.call(status))
  !errors.include?("ended in an error")
end

def redmine_change(*variables)
  serve = %w[/bench/serve.sh / 25]
  result = Harness.parse(Harness.output("#{Redmine::SCRIPTS}/inside.sh", Redmine::FOLDER, "corkscrews", "compare", "-q",
                                        "--together", "--budget", "300", "-f", "json", "--", *serve, "--", "env",
                                        *variables, *serve, env: { "WARM" => "0", "THREADS" => "1" }))
  result[:measures].find { |measure| measure[:name] == "cpu" }.tap { puts "#{result[:pairs]} pairs: #{_1}" }
end

def redmine
  Redmine.set_up
  same, twice = Harness.beside_neighbours { [redmine_change, redmine_change("INIT=/bench/truth.rb", "TWICE=partial")] }
  Harness.target("the same code's interval holds 0", 0, same[:low]..same[:high])
  Harness.target("its margin", same[:high] - same[:change], ..2)
  truth = Redmine.serve(120, init: "#{Redmine::SCRIPTS}/truth.rb", twice: "partial", alternate: 0.25)
  puts truth[/partial: real gain.*/]
  share = Float(truth[/([\d.]+)% of the CPU time/, 1])
  Harness.target("points from the second calls' cost", (twice[:change] - (100 * share / (100 - share))).abs, ..2)
end

Harness.run_parts(%w[gate silence redmine]) { |part| part == "gate" ? gates : send(part) }
