# frozen_string_literal: true

require_relative "harness"

# Times the same work under several tools. Each has a fork of its own, and the forks take short turns,
# so that all of them feel the same drift in the machine's speed. Between turns a fork is stopped, with
# its timers and threads, and cannot slow the others.
module Turns
  PLAINLY = ->(&work) { work.call }
  # In seconds: long beside a request's waits, which go on while it is stopped, and short beside the drift.
  TURN = 0.5

  module_function

  # For each tool, the seconds of each turn, paired with the unprofiled seconds of that turn. A tool is
  # called with a block, and so is `setting`, around it. With `ends`, each turn bears its share of
  # starting and stopping the tool.
  def pairs(tools, turns:, ends: false, setting: PLAINLY, &work)
    forks = { unprofiled: PLAINLY, **tools }.to_a.shuffle.to_h.transform_values do |tool|
      begin_fork { setting.call { take_turns(tool, turns, ends, work) } }
    end
    alternate(forks.values.map(&:first))
    times = forks.transform_values { |_, result| JSON.parse(result.read).tap { result.close } }
    tools.to_h { |name, _| [name, times[name].zip(times[:unprofiled])] }
  end

  # For each tool and part, how many percent slower the work is in each round. A fork can be a little faster or
  # slower than its twin for good, so each round has new forks. There are two at a time, because a tool's timers run
  # on while it is stopped. `parts` names ranges of turns. Their times are added up, since a median would hide a cost
  # that falls in few of them.
  def slowdowns(tools, rounds, parts, **options, &work)
    turns = parts.values.map(&:max).max + 1
    results = Array.new(rounds) do
      tools.map { |name, tool| pairs({ name => tool }, turns:, **options) { work.call(_1) } }.reduce(:merge)
    end
    tools.keys.product(parts.keys).to_h do |name, part|
      ratios = results.map { |round| round[name][parts[part]].transpose.map(&:sum).reduce(:/) }
      [[name, part], ratios.map { |ratio| 100 * (ratio - 1) }]
    end
  end

  # `bounds` has the first tool's target in each part.
  def print_slowdowns(tools, rounds:, parts:, bounds: {}, **options, &work)
    slowdowns(tools, rounds, parts, **options, &work).each do |(name, part), percents|
      puts format("  %-11s %-13s %s", name, part, Harness.median_with_range(percents))
      Harness.target("  #{name}", Harness.median(percents), ..bounds[part]) if bounds[part] && name == tools.keys.first
    end
  end

  # Lets the others run in the middle of long work, whose time leaves this out. The shorter the turns, the less drift.
  def rest
    @rested += Harness.seconds { end_turn } if @rested
  end

  # Runs the commands at once, each as an environment and its words, and returns what each printed. One has the
  # machine while the others are stopped, and a command that has ended keeps its turns, so each gets an equal share.
  def outputs(commands)
    running = commands.map { |env, *words| IO.popen(env, words, pgroup: true, err: %i[child out]) }
    readers = running.map { |output| Thread.new { output.read } }
    run_by_turns(running.map(&:pid)) { readers.none?(&:alive?) }
    readers.map(&:value).tap { running.each(&:close) }
  end

  # Until the block says that all have ended.
  def run_by_turns(leaders)
    leaders.cycle do |chosen|
      leaders.each { |leader| signal_group(leader == chosen ? "CONT" : "STOP", leader) }
      sleep TURN
      break if yield
    end
  ensure
    leaders.each { |leader| signal_group("CONT", leader) }
  end

  def signal_group(signal, leader)
    Process.kill(signal, -leader)
  rescue Errno::ESRCH
    nil
  end

  # Until all have ended. They warm up at once, so that none gets the better pages of memory.
  def alternate(pids)
    pids.map { |pid| await(pid).pid }.each { |pid| give_turn(pid) && keep_to_one_core(pid) }
    pids = pids.shuffle.select { |pid| give_turn(pid).stopped? } until pids.empty?
  end

  def begin_fork
    reader, writer = IO.pipe
    pid = fork do
      writer.print(JSON.generate(yield))
      exit!(0)
    end
    writer.close
    [pid, reader]
  end

  def take_turns(tool, turns, ends, work)
    # The first write to each page that a fork shares is slow.
    GC.start
    4.times(&work)
    end_turn
    times = inside = nil
    whole = Harness.seconds do
      tool.call do
        inside = Harness.seconds { times = Array.new(turns) { |turn| end_turn && time_turn { work.call(turn) } } }
      end
    end
    end_turn
    times.map { |time| ends ? time + ((whole - inside) / turns) : time }
  end

  def time_turn(&)
    @rested = 0
    Harness.seconds(&) - @rested
  end

  # Two cores do not drift alike. This binds the thread that works, once the tool has started its own, which stay free.
  def keep_to_one_core(pid)
    core = File.read("/proc/self/status")[/Cpus_allowed_list:.*?(\d+)$/, 1]
    Harness.output("taskset", "-pc", core, pid.to_s)
  end

  def end_turn = Process.kill("STOP", Process.pid)

  def give_turn(pid)
    Process.kill("CONT", pid)
    await(pid)
  end

  def await(pid)
    status = Process.wait2(pid, Process::WUNTRACED).last
    status.stopped? || status.success? ? status : abort("a fork failed: #{status}")
  end
end
