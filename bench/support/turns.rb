# frozen_string_literal: true

require_relative "harness"

# Times the same work under several tools. Each has a fork of its own, and the forks take short turns,
# so that all of them feel the same drift in the machine's speed. Between turns a fork is stopped, with
# its timers and threads, and cannot slow the others.
module Turns
  UNPROFILED = { "unprofiled" => ->(&work) { work.call } }.freeze

  module_function

  # The seconds under each tool. A tool is called with a block, and so is `setting`, around it.
  # With `ends`, starting and stopping the tool count too.
  def seconds(tools, turns:, ends: false, setting: UNPROFILED.values.first, &work)
    forks = UNPROFILED.merge(tools).to_a.shuffle.to_h.transform_values do |tool|
      begin_fork { setting.call { take_turns(tool, turns, ends, work) } }
    end
    pids = forks.values.map(&:first)
    (turns + 1).times { |turn| pids.rotate(turn).each { |pid| give_turn(pid) } }
    forks.transform_values { |pid, result| give_turn(pid) && Float(result.read).tap { result.close } }
  end

  # Prints how much slower each tool makes the work, over `rounds` sets of forks.
  def print_slowdowns(tools, rounds:, **options, &work)
    results = Array.new(rounds) { seconds(tools, **options, &work) }
    tools.each_key do |name|
      slowdowns = results.map { |result| 100 * ((result[name] / result["unprofiled"]) - 1) }
      puts format("  %-11s %s", name, Harness.median_with_range(slowdowns))
    end
  end

  def begin_fork
    reader, writer = IO.pipe
    pid = fork do
      writer.print(yield)
      exit!(0)
    end
    writer.close
    await(pid)
    [pid, reader]
  end

  def take_turns(tool, turns, ends, work)
    # The first write to each page that a fork shares is slow.
    GC.start
    3.times { work.call }
    end_turn
    began = Harness.now
    working = resting = 0
    tool.call do
      turns.times do
        resting += Harness.seconds { end_turn }
        working += Harness.seconds(&work)
      end
    end
    (ends ? Harness.now - began - resting : working).tap { end_turn }
  end

  def end_turn = Process.kill("STOP", Process.pid)

  def give_turn(pid)
    Process.kill("CONT", pid)
    await(pid)
  end

  def await(pid)
    status = Process.wait2(pid, Process::WUNTRACED).last
    status.stopped? || status.success? or abort "a fork failed: #{status}"
  end
end
