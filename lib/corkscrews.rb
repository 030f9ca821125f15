# frozen_string_literal: true

require_relative "corkscrews/version"
require_relative "corkscrews/error"
require_relative "corkscrews/extension"
require_relative "corkscrews/host"
require_relative "corkscrews/options"
require_relative "corkscrews/recording"
require_relative "corkscrews/session"

# A profiler that says which change would pay, and by how much. `progress`, `latency_begin`,
# `latency_end`, `Sampler`, `Record` and `Delay` come from the extension.
module Corkscrews
  class << self
    # Times the block as one span of a latency point.
    def latency(name = :default)
      began = Native.span_start(name)
      yield
    ensure
      Native.span_finish(name, began) if began
    end

    # Runs experiments while the block runs.
    def run(**options, &) = Session.around(Options.new(:causal, **options), &)

    # Records until `stop!`, or until the program exits.
    def start!(mode: :causal, **options)
      Session.start(Options.new(mode, **options))
      nil
    end

    def stop! = Session.stop

    # Several recordings of one kind are merged.
    def load(*paths) = Recording.new(*paths).tap(&:kind)
  end
end
