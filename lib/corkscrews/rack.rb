# frozen_string_literal: true

require_relative "rack/body"

module Corkscrews
  # Rack middleware that makes each request a visit to the "requests" point, timed by route.
  class Rack
    SEEN = "corkscrews.seen"
    # A number, or any segment with enough digits in it to be a key.
    IDENTIFIER = %r{(?<=/)(?:\d+|(?=[^/]{8})(?:[^/\d]*\d){2}[^/]*)(?=[/.]|\z)}n

    def initialize(app)
      @app = app
    end

    def call(env)
      began = Native.span_start(:requests) unless env[SEEN]
      return @app.call(env) unless began

      env[SEEN] = true unless env.frozen?
      Body.after(-> { @app.call(env) }) { Native.finish_unit(:requests, route(env), began) }
    end

    private

    # Frameworks know the route only once they have handled the request.
    def route(env)
      return env["sinatra.route"] if env["sinatra.route"]

      action = env["action_dispatch.request.path_parameters"]&.values_at(:controller, :action)
      return action.join("#") if action&.all?

      "#{env["REQUEST_METHOD"]} #{env["PATH_INFO"].to_s.b[0, 100].gsub(IDENTIFIER, ":id")}"
    end
  end
end
