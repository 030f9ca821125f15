# frozen_string_literal: true

module Corkscrews
  module Automatic
    # Makes requests a progress point, under any server.
    module Requests
      # For each server, the method that serves one request to the end of its body. It has `env` and `status`
      # as variables.
      SERVERS = {
        "Puma::Server" => :handle_request, "Unicorn::HttpServer" => :process_client,
        "Pitchfork::HttpServer" => :process_client
      }.freeze
      METHOD = Kernel.instance_method(:method)

      class << self
        def names = [*SERVERS.keys, "Rack::Builder", "Sinatra::Base"]

        def watch(watch, name, owner)
          case name
          when "Rack::Builder" then watch.on_method(owner, :to_app, :return) { watch_app(watch, _1.return_value) }
          when "Sinatra::Base" then watch.on_method(owner, :call!, :call) { |event| note_mount(Watch.argument(event)) }
          else watch.on_method(owner, SERVERS[name], :call, :return) { |event| served(event) }
          end
        end

        # One with no status has raised.
        def finish(env, status, began)
          code = status.clamp(0, 999) if status.is_a?(Integer)
          Native.finish_unit(:requests, Route.of(env, status), began, code.nil? || code >= 500, code)
        end

        private

        def served(event)
          return if Native.name_of_class(Native.variable(event.self, :@app)) == "Puma::App::Status"
          return Units.enter(:requests).then { Native.note_server unless Examples.begun? } if event.event == :call

          env, status = Watch.locals(event, :env, :status)
          # Puma turns any error into a status, so with none its client had gone.
          is_void = !env.is_a?(Hash) || (status.nil? && event.method_id == :handle_request)
          Units.leave(:requests) do |unit|
            is_void ? Native.finish_unit(:requests, nil, nil, false, nil) : finish(env, status, unit.began)
          end
        end

        # Whatever has mounted it may put the prefix back afterwards.
        def note_mount(env) = env.is_a?(Hash) && !env.frozen? && env.store(Route::MOUNT, env["SCRIPT_NAME"].to_s)

        # Under any other server, a request runs from a call of what its config.ru built to the end of the body.
        def watch_app(watch, app)
          return if SERVERS.each_key.any? { |name| Watch.loaded(name) }

          is_block = Watch::CLASS.bind_call(app) == Proc
          target = (is_block ? app : call_of(app)) or return
          watch.on(*(is_block ? %i[b_call b_return] : %i[call return]), target:) do |event|
            event.event.end_with?("call") ? called(event) : answered(watch, event.return_value)
          end
        end

        # A test may build what cannot be called.
        def call_of(app)
          METHOD.bind_call(app, :call)
        rescue NameError
          nil
        end

        def called(event)
          end_request if Units.current(:requests)&.body
          env = Watch.argument(event)
          return if env.is_a?(Hash) && env[Route::COUNTED] && !Units.within?(:requests)

          Units.enter(:requests).subject ||= env
          Native.note_server if server?
        end

        def server? = @is_server.nil? ? @is_server = !Examples.begun? && Native.listening? : @is_server

        def answered(watch, response)
          unit = Units.current(:requests) or return
          unit.status, _, body = response if response.is_a?(Array)
          is_pending = unit.depth == 1 && body && !(Array === body) # rubocop:disable Style/CaseEquality
          is_pending && (await_finish(unit) || watch_body(watch, body)) ? unit.body = body : end_request
        end

        # Rack lets a server, such as Falcon, offer to tell when it has sent the response.
        def await_finish(unit)
          callbacks = unit.subject["rack.response_finished"] if unit.subject.is_a?(Hash)
          callbacks.unshift(proc { end_request(unit) }) if callbacks.is_a?(Array) && !callbacks.frozen?
        end

        # False for one whose end cannot be seen.
        def watch_body(watch, body)
          ending = %i[close each call].filter_map { |name| Watch.method_in(Watch::CLASS.bind_call(body), name) }.first
          return false unless ending&.source_location

          watch.on(:return, target: ending) { |event| end_request if Units.current(:requests)&.body.equal?(event.self) }
          true
        end

        def end_request(unit = Units.current(:requests))
          Units.leave(:requests, unit) { finish(unit.subject.is_a?(Hash) ? unit.subject : {}, unit.status, unit.began) }
        end
      end
    end
  end
end
