# frozen_string_literal: true

# Unpacked packages are on the load path, but are no installed gems.
def gem(*) = nil
require "active_job"
ActiveJob::Base.queue_adapter = :sidekiq
require_relative "active_jobs"

{ Plain: -> { NotifyJob.perform_now }, Failing: -> { raise }, Retried: -> { raise } }.each do |name, work|
  Object.const_set(name, Class.new { include Sidekiq::Job }).define_method(:perform, work)
end
Failing.sidekiq_options retry: false

Sidekiq.default_configuration.logger = Sidekiq::Logger.new("sidekiq.log", level: :info)
Sidekiq.logger.formatter = Sidekiq::Logger::Formatters::WithoutTimestamp.new
JOBS.each(&:perform_later)
[Plain, Plain, Failing, Retried].each(&:perform_async)

Thread.new do
  sleep 0.05 until File.read("sidekiq.log").scan(/: (?:done|fail)$/).size >= JOBS.size + 4
  Process.kill("TERM", Process.pid)
end
