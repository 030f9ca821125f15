# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Makes requests, jobs and examples progress points.
    module Units
      # For each class, the method that does one unit of work, and the one here that watches it.
      METHODS = {
        "Puma::Server" => %i[handle_request puma], "Rack::Builder" => %i[to_app rack],
        "Sidekiq::Processor" => %i[execute_job sidekiq], "ActiveJob::Execution" => %i[perform_now active_job],
        "Minitest::Test" => %i[run minitest], "RSpec::Core::Example" => %i[run rspec]
      }.freeze
      KEYS = { requests: :corkscrews_request, jobs: :corkscrews_job, examples: :corkscrews_example }.freeze
      Open = Struct.new(:began, :depth, :part, :env, :round, :is_void, :status)

      class << self
        def names = METHODS.keys

        def watch(watch, name, owner)
          method, framework = METHODS[name]
          target = Watch.method_in(owner, method) or return
          return watch.on(:return, target:) { |event| watch_app(watch, event.return_value) } if framework == :rack

          watch_statuses(watch, owner) if framework == :puma
          watch.on(:call, :return, target:) { |event| __send__(framework, event) }
        end

        def within?(whole) = !open_unit(whole).nil?

        # One with no status has raised.
        def finish_request(env, status, began)
          Native.finish_unit(:requests, Route.of(env, status), began, !status.is_a?(Integer) || status >= 500)
        end

        private

        def open_unit(whole) = Thread.current[KEYS[whole]]&.then { |unit| unit if unit.round == Automatic.round }

        # It covers the writing of the response too.
        def puma(event)
          return if Watch.class_name(event.self.app) == "Puma::App::Status"

          # Puma gives no input to a request whose client has gone, and does no work for it.
          open_unit(:requests)&.then { |unit| unit.is_void = unit.env.is_a?(Hash) && !unit.env.key?("rack.input") }
          follow(:requests, event.event == :call) { |unit| unit.env = Watch.argument(event, :client).env }
        end

        # A server that fails its requests can look fast.
        def watch_statuses(watch, server)
          target = Watch.method_in(server, :prepare_response) or return
          watch.on(:call, target:) { |event| open_unit(:requests)&.status = Watch.argument(event) }
        end

        # Under any other server, a request is a call of what its config.ru built.
        def watch_app(watch, app)
          return if Watch.loaded("Puma::Server")

          is_block = Watch::CLASS.bind_call(app) == Proc
          target = is_block ? app : Watch.method_in(Watch::CLASS.bind_call(app), :call) or return
          watch.on(*(is_block ? %i[b_call b_return] : %i[call return]), target:) do |event|
            open_unit(:requests)&.status = status_of(event.return_value) if event.event.end_with?("return")
            follow(:requests, event.event.end_with?("call")) { |unit| unit.env ||= Watch.argument(event) }
          end
        end

        def status_of(response) = (response.first if response.is_a?(Array))

        def sidekiq(event) = job(event) { Watch.argument(event) }

        def active_job(event) = job(event, is_inline: true) { event.self }

        # Of nested jobs the outer is counted, under the name of the next one in, since Active Job
        # runs inside a queue's own wrapper.
        def job(event, is_inline: false)
          follow(:jobs, event.event == :call, is_inline:) { |unit| unit.part = Watch.class_name(yield) if unit.depth <= 2 }
        end

        def minitest(event) = follow(:examples, event.event == :call) { |unit| unit.part = Examples.minitest(event.self) }

        def rspec(event) = follow(:examples, event.event == :call) { |unit| unit.part = Examples.rspec(event.self) }

        def follow(whole, is_call, is_inline: false)
          unit = open_unit(whole)
          return unit && leave(whole, unit) unless is_call

          unit ||= Thread.current[KEYS[whole]] = Open.new(Native.begin_unit(whole), 0, nil, nil, Automatic.round)
          @is_suite ||= whole == :examples
          Native.note_server if unit.depth.zero? && !@is_suite && !is_inline
          unit.depth += 1
          yield unit
          Admission.enter if unit.depth == 1 && outermost?(whole)
        end

        # A job can run inside a request, or either inside a test.
        def outermost?(whole) = KEYS.each_key.none? { |other| other != whole && within?(other) }

        def leave(whole, unit)
          return unless (unit.depth -= 1).zero?

          Thread.current[KEYS[whole]] = nil
          Admission.leave if outermost?(whole)
          return unless unit.began
          return Native.finish_example(unit.began, *unit.part) if whole == :examples
          return finish_request(unit.env, unit.status, unit.began) if unit.env.is_a?(Hash) && !unit.is_void

          Native.finish_unit(whole, unit.part, (unit.began unless unit.is_void), false)
        end
      end
    end
  end
end
