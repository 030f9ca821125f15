# frozen_string_literal: true

require "etc"
require "json"
require "rbconfig"
require "tmpdir"

# What the benchmarks share.
module Harness
  ROOT = File.expand_path("../..", __dir__)
  CORKSCREWS = [RbConfig.ruby, File.join(ROOT, "exe/corkscrews")].freeze
  # Ruby code that prints the most megabytes that its process has held.
  PRINT_PEAK = 'puts File.read("/proc/self/status")[/VmHWM:\s*(\d+)/, 1].to_i / 1024.0'

  $stdout.sync = true
  at_exit { exit 1 if @has_missed }

  module_function

  # Prints a figure beside its target, which is a range or a value. A miss makes the benchmark exit 1.
  def target(name, figure, wanted)
    is_met = wanted === figure # rubocop:disable Style/CaseEquality
    @has_missed ||= !is_met
    bound = wanted.is_a?(Range) && (wanted.end ? "at most #{wanted.end}" : "at least #{wanted.begin}")
    puts "#{name}: #{figure.is_a?(Float) ? figure.round(2) : figure} (#{bound || wanted})#{" MISSED" unless is_met}"
  end

  # Runs a part of a benchmark that has targets of its own.
  def measure(*command) = system(*command) || (@has_missed = true)

  # PARTS=a,b narrows a benchmark to those parts.
  def run_parts(parts)
    chosen = ENV.fetch("PARTS", parts.join(",")).split(",")
    abort "PARTS takes #{parts.join(", ")}" unless (chosen - parts).empty?
    chosen.each { |part| puts("== #{part}") || yield(part) }
  end

  def parse(json) = JSON.parse(json, symbolize_names: true)

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  def seconds
    began = now
    yield
    now - began
  end

  def mean(values) = values.sum / values.size.to_f

  def standard_error(values)
    center = mean(values)
    Math.sqrt(values.sum { (_1 - center)**2 } / (values.size - 1) / values.size)
  end

  def median(values) = values.sort.then { |sorted| (sorted[(sorted.size - 1) / 2] + sorted[sorted.size / 2]) / 2.0 }

  # The median, and the range that holds the true median 95% of the time.
  def median_with_range(values, digits = 1)
    sorted = values.sort
    outer = [((sorted.size / 2.0) - (0.98 * Math.sqrt(sorted.size))).floor, 0].max
    "#{median(values).round(digits)} (#{sorted[outer].round(digits)} to #{sorted[-1 - outer].round(digits)})"
  end

  def output(*command, env: {}, **options)
    text = IO.popen(env, command, **options, &:read)
    Process.last_status.success? ? text : abort("failed: #{command.join(" ")}")
  end

  # Records a command, and returns the JSON report.
  def profile(mode, flags, command, env: {})
    Dir.mktmpdir do |folder|
      file = File.join(folder, "bench.cork")
      output(*CORKSCREWS, mode, "--quiet", "--output", file, *flags, "--", *command, env: env)
      parse(output(*CORKSCREWS, "report", "--format", "json", file))
    end
  end

  # The seconds and megabytes that a report takes, Ruby's own start included.
  def report_cost(files, format, destination = File::NULL)
    program = "Corkscrews.load(*ARGV[2..]).save(ARGV[1], format: ARGV[0]); #{PRINT_PEAK}"
    megabytes = nil
    time = seconds { megabytes = output(RbConfig.ruby, "-rcorkscrews", "-e", program, format, destination, *files) }
    [time, Float(megabytes)]
  end

  def beside_neighbours
    neighbours = Array.new(Etc.nprocessors) { IO.popen([RbConfig.ruby, "#{__dir__}/neighbour.rb", _1.to_s], "w") }
    yield
  ensure
    neighbours&.each(&:close)
  end

  # Any C compiler will do, so the floors owe nothing to this gem.
  def build_floors(folder)
    headers = RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { |path| "-I#{path}" }
    output("cc", "-O2", "-shared", "-fPIC", *headers, "#{__dir__}/floors.c", "-o", "#{folder}/floors.so")
  end

  # ONLY=a,b narrows a benchmark to the cases with those names.
  def chosen?(name) = ENV.fetch("ONLY", name).split(",").include?(name)

  def loadable?(library)
    system(RbConfig.ruby, "-I#{$LOAD_PATH.join(":")}", "-r#{library}", "-e", "", err: File::NULL)
  end
end
