# frozen_string_literal: true

# Runs the jobs on the runner that is named, and writes down what its own records say of each.

# Unpacked packages are on the load path, but are no installed gems.
def gem(*) = nil
RUNNER = ARGV.first
%w[rails active_record/railtie active_job/railtie action_controller/railtie].each { |library| require library }
require RUNNER unless RUNNER == "async"

# With nothing but its jobs.
class App < Rails::Application
  config.load_defaults 7.2
  config.root = __dir__
  config.eager_load = config.enable_reloading = false
  config.secret_key_base = "0" * 64
  config.logger = Logger.new("rails.log")
  config.active_job.queue_adapter = RUNNER.to_sym
  config.good_job.execution_mode = :external if RUNNER == "good_job"
end
App.initialize!
require_relative "active_jobs"

def finish
  sleep 0.1 until (jobs = yield).size == JOBS.size
  File.write("truth.json", jobs.to_json)
end

case RUNNER
when "solid_queue"
  load SolidQueue::Engine.root.join("lib/generators/solid_queue/install/templates/db/queue_schema.rb")
  JOBS.each(&:perform_later)
  worker = SolidQueue::Worker.new(queues: "*", threads: 2, polling_interval: 0.1).tap { _1.mode = :async }
  worker.start
  finish { SolidQueue::Job.all.select { _1.finished? || _1.failed? }.map { [_1.class_name, _1.failed?] } }
  worker.stop
when "good_job"
  template = GoodJob::Engine.root.join("lib/generators/good_job/templates/install/migrations/create_good_jobs.rb.erb")
  File.write("migration.rb", ERB.new(template.read).result_with_hash(migration_version: "[7.2]"))
  load "migration.rb"
  CreateGoodJobs.migrate(:up) unless ActiveRecord::Base.lease_connection.table_exists?(:good_jobs)
  [GoodJob::Job, GoodJob::Execution].each(&:delete_all)
  JOBS.each(&:perform_later)
  GoodJob.capsule.start
  finish { GoodJob::Execution.where.not(finished_at: nil).map { [_1.job_class, !_1.error.nil?] } }
  GoodJob.capsule.shutdown(timeout: 10)
else
  ids = Regexp.union(JOBS.map { |job| job.perform_later.job_id })
  ending = /(Performed|Error performing) (\w+) \(Job ID: #{ids}/
  finish { File.read("rails.log").scan(ending).map { |verb, name| [name, verb != "Performed"] } }
  ActiveJob::Base.queue_adapter.shutdown
end
