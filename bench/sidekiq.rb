# frozen_string_literal: true

# Check that one run on Sidekiq names a slow job and clears a decoy, against the real gain
require_relative "support/harness"

SERVERS = File.join(Harness::ROOT, "bin/with-servers")
SIDEKIQ = ["ruby", "-rsidekiq/cli", "-e", "Sidekiq::CLI.instance.then { _1.parse(ARGV); _1.run }", "--",
           "-c", "10", "-r", File.join(__dir__, "support/sidekiq_jobs.rb")].freeze

def with_redis(folder)
  socket = File.join(folder, "redis.sock")
  pid = spawn("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", out: File::NULL)
  sleep 0.05 until File.socket?(socket)
  ENV["REDIS_URL"] = "unix://#{socket}"
  yield
ensure
  Process.kill("TERM", pid) && Process.wait(pid) if pid
end

def work(seconds, *profiler, halve: nil)
  env = { "SECONDS_TO_RUN" => seconds.to_s, "HALVE" => halve }
  Float(Harness.output(SERVERS, *profiler, *SIDEKIQ, env: env).lines.last)
end

def at_half(target) = target[:curve].find { |point| point[:speedup] == 50 }

Dir.mktmpdir do |folder|
  with_redis(folder) do
    file = File.join(folder, "sidekiq.cork")
    work(ENV.fetch("DURATION", 30), "corkscrews", "run", "-q", "-o", file, "--scope", "#{__dir__}/**", "--")
    report = Harness.parse(Harness.output(SERVERS, "corkscrews", "report", "-f", "json", file))
    targets = report[:points].find { |point| point[:name] == "jobs" }[:targets]
    puts report[:warnings]
    targets.each { |it| puts format("  %-9s %-7s %s", *it.values_at(:verdict, :kind, :name)) }

    gains = Array.new(Integer(ENV.fetch("PAIRS", 7))) { 100 * (1 - (work(5) / work(5, halve: "1"))) }
    slow, decoy = %w[ReportJob MailJob].map { |job| targets.find { |target| target[:name].to_s.include?(job) } }
    Harness.target("the first target", targets.first[:name], /ReportJob/)
    Harness.target("the decoy's verdict", decoy&.fetch(:verdict), "no_gain")
    predicted = at_half(slow)[:gain]
    Harness.target("halving the slow job: predicted #{predicted.round(1)}, real #{Harness.median_with_range(gains)}, " \
                   "points off", (predicted - Harness.median(gains)).abs, ..3)
  end
end
