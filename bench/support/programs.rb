# frozen_string_literal: true

require_relative "harness"

# Programs that end by themselves.
module Programs
  module_function

  # Yields the path of a recording of the command.
  def recording(command, *flags, env: {}, **options)
    Dir.mktmpdir do |folder|
      file = File.join(folder, "whole.cork")
      run([env, *Harness::CORKSCREWS, "run", "--quiet", "--output", file, *flags, "--", *command], **options)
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

  # Percent less time for the second command, as the median of pairs, and its range.
  def real_gain(count, *commands, **options)
    gains = pairs(count, *commands, **options).map { |before, after| 100 * (1 - (after / before)) }
    [Harness.median(gains), Harness.median_with_range(gains)]
  end
end
