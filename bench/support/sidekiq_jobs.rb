# frozen_string_literal: true

# Sidekiq works through a full queue for SECONDS_TO_RUN, then prints its jobs a second. HALVE=1 makes the
# slow job twice as fast. Enough threads hide the decoy's wait, though that is the longer of the two.

# The planted one, which holds the GVL.
class ReportJob
  include Sidekiq::Job

  TURNS = ENV["HALVE"] ? 100_000 : 200_000

  def perform
    turn = 0
    turn += 1 while turn < TURNS
  end
end

# The decoy.
class MailJob
  include Sidekiq::Job

  def perform = sleep(0.008)
end

seconds = Integer(ENV.fetch("SECONDS_TO_RUN"))
Sidekiq.logger.level = :error
Sidekiq.redis { |redis| redis.call("FLUSHALL") }
jobs = Array.new(seconds * 1000) { |id| %w[ReportJob MailJob].map { { class: _1, args: [], jid: id.to_s }.to_json } }
jobs.flatten.each_slice(5000) { |slice| Sidekiq.redis { |redis| redis.call("LPUSH", "queue:default", *slice) } }

Sidekiq.default_configuration.on(:startup) do
  Thread.new do
    (first, began), (last, ended) = [1, seconds].map do |time|
      sleep time
      [Sidekiq.redis { _1.call("LLEN", "queue:default") }, Process.clock_gettime(Process::CLOCK_MONOTONIC)]
    end
    puts last.zero? ? "the queue ran out" : (first - last) / (ended - began)
    Process.kill("TERM", Process.pid)
  end
end
