# frozen_string_literal: true

require "fileutils"
require_relative "harness"

# Programs that end by themselves.
module Programs
  module_function

  # Yields the path of a recording of the command.
  def recording(command, *flags, env: {}, corkscrews: Harness::CORKSCREWS, **options)
    Dir.mktmpdir do |folder|
      file = File.join(folder, "whole.cork")
      run([env, *corkscrews, "run", "--quiet", "--output", file, *flags, "--", *command], **options)
      yield file
    end
  end

  def report(file, *flags)
    Harness.parse(Harness.output(*Harness::CORKSCREWS, "report", "--format", "json", *flags, file))
  end

  # The whole run's answer about one target.
  def gain(file, *flags) = report(file, *flags)[:points].last[:targets].first[:curve].first

  def run(command, **options) = system(*command, out: File::NULL, err: File::NULL, exception: true, **options)

  # The seconds of both commands, in alternating order.
  def pairs(count, *commands, **options)
    Array.new(count) { |pair| commands.rotate(pair).map { |it| Harness.seconds { run(it, **options) } }.rotate(pair) }
  end

  # Percent more CPU time for a recorded run's own thread, from its first line on, than for a plain one beside it.
  # Both keep to one core, where they meet the same machine, and the profiler's threads have the others.
  def slowdown(command, folder)
    prefixes = { plain: [], recorded: [*Harness::CORKSCREWS, "run", "-q", "-o", "#{folder}/a.cork", "--"] }
    pids = prefixes.map do |name, prefix|
      env = { "TMPDIR" => FileUtils.mkdir_p("#{folder}/#{name}").first, "START" => (Time.now.to_f + 1).to_s }
      spawn(env, *prefix, "sh", "-c", "RUBYOPT=\"$RUBYOPT -r#{__dir__}/timed.rb\" exec \"$@\"", "sh", *command,
            %i[out err] => File::NULL)
    end
    pids.each { |pid| Process.wait(pid) }
    plain, recorded = prefixes.keys.map { |name| Float(File.read("#{folder}/#{name}/cpu")) }
    100 * ((recorded / plain) - 1)
  end

  # Percent less time for the second command, as the median of pairs, and its range.
  def real_gain(count, *commands, **options)
    gains = pairs(count, *commands, **options).map { |before, after| 100 * (1 - (after / before)) }
    [Harness.median(gains), Harness.median_with_range(gains)]
  end
end
