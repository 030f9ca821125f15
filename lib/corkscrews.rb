# frozen_string_literal: true

require_relative "corkscrews/version"
require_relative "corkscrews/error"
require_relative "corkscrews/extension"
require_relative "corkscrews/host"
require_relative "corkscrews/options"
require_relative "corkscrews/rack"
require_relative "corkscrews/recording"
require_relative "corkscrews/session"
require_relative "tacho/api"
require_relative "tacho/middleware"

# A profiler that says which change would pay, and by how much. `progress`, `latency_begin`,
# `latency_end`, `GCProfiler`, `Sampler`, `Record` and `Delay` come from the extension.
module Corkscrews
  class << self
    # Runs experiments while the block runs.
    def run(**options, &) = Session.around(Options.new(:causal, **options), &)

    # Counts and times every call that the block makes, on any thread.
    def trace(**options, &) = Session.around(Options.new(:trace, **options), &)

    # Samples every thread while the block runs.
    def sample(**options, &) = Session.around(Options.new(:sample, **options), &)

    # Follows a sample of the objects that are made while the block runs, to tell which stay.
    def memory(**options, &) = Session.around(Options.new(:memory, **options), &)

    # Records until `stop!`, or until the program exits. With `every` or `push` it samples, and stays on.
    # It runs experiments only with `replay_only: false` or a `max_slowdown`.
    def start!(mode: nil, **options)
      mode ||= Options::Periods.asked?(options) ? :sample : :causal
      options = { replay_only: !options[:max_slowdown], **options } if mode.to_s == "causal"
      Session.start(Options.new(mode, **options))
      nil
    end

    def stop! = Session.stop

    # Several recordings of one kind are merged, and so are those in a folder.
    def load(*paths) = Recording.new(*paths).tap(&:kind)

    # Times the block as one span of a latency point.
    def latency(name = :default)
      began = Native.span_start(name)
      yield
    ensure
      Native.span_finish(name, began) if began
    end

    # Labels the samples that this thread takes during the block. Tags nest.
    def tag(**tags)
      return yield unless Native.sampling?

      own = tags.to_h { |key, value| [key.to_s, value.to_s] }
      begin
        Native.tag({}.merge(*open_tags.push(own)))
        yield
      ensure
        close_tags(own)
      end
    end

    # Leaves all of this process's time out of a sample recording, until `resume` or the block's end.
    # Blocks may overlap, on any threads: the recording goes on when the last has ended.
    def pause
      Native.paused(true, block_given?)
      yield if block_given?
    ensure
      Native.paused(false, true) if block_given?
    end

    def resume = Native.paused(false, false)

    private

    # Fibers share the list. A scheduler's end their blocks in any order, and others may never end theirs.
    def close_tags(own)
      index = open_tags.index { |open| open.equal?(own) }
      open_tags.slice!(Fiber.scheduler ? index : (index..)) if index
      Native.tag({}.merge(*open_tags))
    end

    def open_tags
      thread = Thread.current
      thread.thread_variable_get(:corkscrews_tags) || thread.thread_variable_set(:corkscrews_tags, [])
    end
  end
end
