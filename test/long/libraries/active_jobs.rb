# frozen_string_literal: true

# The job that others run inside themselves.
class NotifyJob < ActiveJob::Base
  def perform = nil
end

# It keeps its own name.
class ImportJob < ActiveJob::Base
  def perform = NotifyJob.perform_now
end

# It fails.
class BrokenJob < ActiveJob::Base
  def perform = raise(ENV.fetch("SECRET"))
end

# The failure of a job inside it is not its own.
class SurvivingJob < ActiveJob::Base
  def perform
    BrokenJob.perform_now
  rescue RuntimeError
    nil
  end
end

JOBS = { ImportJob => 3, NotifyJob => 2, BrokenJob => 2, SurvivingJob => 1 }.flat_map { |job, count| [job] * count }
