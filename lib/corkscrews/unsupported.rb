# frozen_string_literal: true

require_relative "error"

# Takes the extension's place where that cannot be built. What a program leaves in its code does
# nothing, and what would have to return a recording raises.
module Corkscrews
  UNSUPPORTED = "recording takes a 64-bit CRuby on Linux or macOS, and this is #{RUBY_ENGINE} on " \
                "#{RUBY_PLATFORM}".freeze

  %i[progress latency_begin latency_end].each { |name| define_singleton_method(name) { |_name = nil| nil } }

  # These are written in initializers, so they must not stop a boot.
  singleton_class.prepend(Module.new do
    def start!(**) = Native.warn("nothing is recorded: #{UNSUPPORTED}")
    def stop! = nil
  end)

  # Refuses every call but the first few.
  module Native
    class << self
      %i[span_start sampling? paused section begin_unit].each { |name| define_method(name) { |*| nil } }

      def warn(text) = Kernel.warn("corkscrews: #{text}")

      private

      def method_missing(*) = raise(Error, UNSUPPORTED)

      def respond_to_missing?(*) = false
    end

    Coordinator = Module.new { def self.open(*) = raise(Error, UNSUPPORTED) }
  end

  # Ruby's own has the same methods.
  GCProfiler = GC::Profiler
  %i[Sampler Record Delay].each { |name| const_set(name, Module.new { def self.available? = false }) }
end

module Tacho
  # It never starts.
  class Profile
    def start(*) = raise(Corkscrews::Error, Corkscrews::UNSUPPORTED)
    def stop = nil
    def recording? = false
  end
end
