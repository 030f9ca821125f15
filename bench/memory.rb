# frozen_string_literal: true

# Find planted leaks, and measure the memory that it takes (PARTS=shapes,redmine,bound)

require_relative "support/redmine"

LEAKS = "#{__dir__}/support/leaks.rb".freeze

def growing(report) = report[:retained].select { |row| row[:growing] }.sort_by { |row| -row[:bytes_per_minute] }

# A leak's line, and that of the array which holds it.
def planted?(row, shape) = row[:source]&.match?(/\A"#{shape}" =>|\A(KEPT|NUMBERS) = /)

def shapes(folder)
  %w[small huge array closures classes none].select { |shape| Harness.chosen?(shape) }.each do |shape|
    command = ["memory", "-q", "-o", "#{folder}/a.cork", "--", RbConfig.ruby, LEAKS, shape, "9"]
    real = Float(Harness.output(*Harness::CORKSCREWS, *command))
    report = Harness.parse(Harness.output(*Harness::CORKSCREWS, "report", "-f", "json", "#{folder}/a.cork"))
    found, others = growing(report).partition { |row| planted?(row, shape) }
    outside = report[:by_process].count { |process| process[:unexplained] }
    Harness.target("#{shape}: other leaks named", others.size + outside, 0)
    next if shape == "none"

    off = 100 * ((found.sum { |row| row[:bytes] } / real) - 1).abs
    Harness.target("#{shape}: of #{(real / 1e6).round(1)} MB, percent off", off, ..20)
  end
end

def redmine(_folder)
  Redmine.set_up
  { "leak" => { init: "#{Redmine::SCRIPTS}/leak.rb" }, "tight" => {} }.each do |name, env|
    report = Redmine.json("report", Redmine.record(name, 170, "memory", **env))
    found, others = growing(report).partition { |row| row[:source]&.include?("LEAKED") || row[:file] == "/tmp/init.rb" }
    outside = report[:by_process].count { |process| process[:unexplained] }
    Harness.target("#{name}: other leaks named, with the verdict #{report[:verdict]}", others.size + outside, 0)
    each = found.sum { |row| row[:bytes_per_request] }
    Harness.target("leak: #{each} bytes a request, percent off", (each - 50_000).abs / 500.0, ..20) if name == "leak"
  end
end

def bound(folder)
  program = ["-e", "kept = Array.new(10_000_000) { Object.new }; sleep 1; #{Harness::PRINT_PEAK}; kept.size"]
  alone = Float(Harness.output(RbConfig.ruby, *program))
  recorded = Harness.output(*Harness::CORKSCREWS, "memory", "-q", "-o", "#{folder}/a.cork", "--", RbConfig.ruby,
                            *program)
  Harness.target("megabytes added at 10 million live objects", Float(recorded) - alone, ..64)
end

Dir.mktmpdir { |folder| Harness.run_parts(%w[shapes redmine bound]) { |part| send(part, folder) } }
