# frozen_string_literal: true

module Corkscrews
  module Automatic
    # What makes requests, jobs and examples progress points.
    module Frameworks
      # Times one job or example. Of nested jobs the outer is counted, under the name of the next
      # one in, since Active Job runs inside a queue's own wrapper.
      def self.unit(whole, part = nil)
        outer = Thread.current[whole]
        outer[1] ||= part if outer
        began = Native.span_start(whole.name.delete_prefix("corkscrews_")) unless outer
        names = Thread.current[whole] = [part] if began
        yield
      ensure
        if began
          Thread.current[whole] = nil
          Native.finish_unit(whole.name.delete_prefix("corkscrews_"), names.last, began)
        end
      end

      # Puma can be given an app that no builder made.
      module PumaServer
        def run(...)
          @app = Corkscrews::Rack.new(@app) unless @app.is_a?(Corkscrews::Rack) || Frameworks.control_app?(@app)
          super
        end
      end

      def self.control_app?(app) = NAME.bind_call(app.class) == "Puma::App::Status"

      # Any other server that loads a config.ru.
      module RackBuilder
        def to_app = Native.recording? ? Corkscrews::Rack.new(super) : super
      end

      # Sidekiq.
      module SidekiqProcessor
        def execute_job(job, ...) = Frameworks.unit(:corkscrews_jobs, NAME.bind_call(job.class)) { super }
      end

      # Active Job, on any queue.
      module ActiveJobExecution
        def perform_now = Frameworks.unit(:corkscrews_jobs, NAME.bind_call(self.class)) { super }
      end

      # Minitest and RSpec.
      module Example
        def run(...) = Frameworks.unit(:corkscrews_examples) { super }
      end

      BY_CLASS = {
        "Puma::Server" => PumaServer, "Rack::Builder" => RackBuilder, "Sidekiq::Processor" => SidekiqProcessor,
        "ActiveJob::Execution" => ActiveJobExecution, "Minitest::Test" => Example, "RSpec::Core::Example" => Example
      }.freeze
    end
  end
end
