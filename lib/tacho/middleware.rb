# frozen_string_literal: true

require_relative "../corkscrews/rack/body"

module Tacho
  # Rack middleware that saves a `.tch` file for each request, with that request's calls alone.
  class Middleware
    # Rack::Builder passes options as keywords or as a hash, by its version.
    def initialize(app, options = {})
      @app = app
      @directory = options.fetch(:directory, "tacho")
      @clock_type = options.fetch(:clock_type, :wall)
      Corkscrews::Options::Checks.choice(:clock_type, @clock_type, %i[wall process thread])
    end

    def call(env)
      profile = start(env) or return @app.call(env)
      Corkscrews::Rack::Body.after(-> { @app.call(env) }) { profile.stop }
    end

    private

    # Under a fiber scheduler, other requests share the thread.
    def start(env)
      profile = Profile.new
      name = Corkscrews::Route.of(env)
      Corkscrews::Native.start_here(profile, path, name, @clock_type.to_sym, !Fiber.scheduler.nil?)
      profile
    rescue SystemCallError, RuntimeError => e
      Corkscrews::Native.warn("requests are not traced: #{e.message}") unless @warned
      @warned = true
      nil
    end

    def path
      require "fileutils"
      FileUtils.mkdir_p(@directory)
      File.join(@directory, "#{Corkscrews::Native.time_stamp}.tch")
    end
  end
end
