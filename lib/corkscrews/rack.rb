# frozen_string_literal: true

require_relative "rack/body"
require_relative "route"

module Corkscrews
  # Rack middleware that makes each request a visit to the "requests" point, timed by route.
  class Rack
    SEEN = "corkscrews.seen"

    def initialize(app)
      @app = app
    end

    def call(env)
      began = Native.begin_unit(:requests) unless env[SEEN] || Automatic::Units.within?(:requests)
      return @app.call(env) unless began

      env[SEEN] = true unless env.frozen?
      Body.after(-> { @app.call(env) }) { |status| Automatic::Units.finish_request(env, status, began) }
    end
  end
end
