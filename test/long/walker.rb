# frozen_string_literal: true

# Usage: walker.rb SEED STEPS
# One random walk. It prints "traced FILE" after each call of `marker` that a trace has to hold or warn of.

require "corkscrews"
require "rbconfig"

def marker = nil

# Each step leaves the process able to take any other.
class Walker
  STEPS = %i[start start start stop work work branch daemonize replace drop_root close_descriptors kill].freeze

  def initialize(seed)
    @random = Random.new(seed)
    @own_files = []
  end

  def walk(steps)
    steps.downto(1) { |left| send(STEPS.sample(random: @random), left - 1) }
    @own_files.each { |file| file.write("own") && file.close }
  end

  private

  def name = "#{Process.pid}-#{@random.rand(1 << 30)}"

  def start(_)
    mode = %i[causal trace trace sample gc memory periods].sample(random: @random)
    output = "#{name}.cork"
    Corkscrews.start!(output: output, **(mode == :periods ? { every: 0.1 } : { mode: mode }))
    @trace = (output if mode == :trace)
  rescue Corkscrews::Error => e
    raise unless e.message == "Already recording"
  end

  def stop(_)
    @trace = nil
    Corkscrews.stop!
  rescue Corkscrews::Error => e
    raise unless e.message == "Not currently recording"
  end

  def work(_)
    Thread.new { Array.new(2000) { +"garbage" } && Corkscrews.progress }.join
    marker
    $stdout.syswrite("traced #{@trace}\n") if @trace
  end

  # The file is its parent's to complete, so the parent waits.
  def branch(left)
    seed = @random.rand(1 << 30)
    Process.wait(fork { Walker.new(seed).walk([left, 3].min) })
  end

  def daemonize(_) = Process.daemon(true, true)

  # After a change of user, Ruby itself may be out of reach.
  def replace(left)
    exec(RbConfig.ruby, __FILE__, @random.rand(1 << 30).to_s, left.to_s) if File.executable?(RbConfig.ruby)
  end

  def drop_root(_) = (Process::Sys.setuid(65_534) if Process.uid.zero?)

  def close_descriptors(_)
    @own_files.each(&:close)
    (3..1024).each do |number|
      IO.for_fd(number).close
    rescue ArgumentError, SystemCallError
      next
    end
    @own_files = Array.new(8) { File.open("#{name}.own", "w") }
  end

  def kill(_) = (Process.kill("KILL", Process.pid) if @random.rand < 0.5)
end

Walker.new(Integer(ARGV[0])).walk(Integer(ARGV[1]))
