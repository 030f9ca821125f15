# frozen_string_literal: true

require_relative "rack/body"
require_relative "route"

module Corkscrews
  # Rack middleware that makes each request a visit to the "requests" point, timed by route.
  class Rack
    def initialize(app)
      @app = app
    end

    def call(env)
      began = Native.begin_unit(:requests) unless env[Route::COUNTED] || Automatic::Units.within?(:requests)
      return @app.call(env) unless began

      env[Route::COUNTED] = true unless env.frozen?
      Body.after(-> { @app.call(env) }) { |status| Automatic::Requests.finish(env, status, began) }
    end
  end
end
