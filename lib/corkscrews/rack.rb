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
      began = Native.begin_unit(:requests) unless env[SEEN] || Automatic::Units.within?(:requests)
      return @app.call(env) unless began

      env[SEEN] = true unless env.frozen?
      Body.after(-> { @app.call(env) }) { Native.finish_unit(:requests, Rack.route(env), began) }
    end

    class << self
      # Frameworks know the route only once they have handled the request.
      def route(env)
        return env["sinatra.route"] if env["sinatra.route"]

        parameters = env["action_dispatch.request.path_parameters"]
        action = parameters&.values_at(:controller, :action)
        return "#{action.join("#")}#{format_of(env, parameters)}" if action&.all?

        "#{env["REQUEST_METHOD"]} #{(env["PATH_INFO"] || env["REQUEST_PATH"]).to_s.b[0, 100].gsub(IDENTIFIER, ":id")}"
      end

      private

      # One action can do quite different work for each format.
      def format_of(env, parameters)
        format = (env["action_dispatch.request.formats"]&.first&.symbol || parameters[:format]).to_s
        ".#{format}" if format.b.match?(/\A[a-z]\w{0,11}\z/n) && format != "html"
      end
    end
  end
end
