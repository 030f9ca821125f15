# frozen_string_literal: true

require "corkscrews"
require_relative "harness"

# This gem's sampler at 1 kHz on the wall clock, and each peer that can be required.
module Samplers
  PEERS = {
    "stackprof" => ->(&work) { StackProf.run(mode: :wall, interval: 1000, raw: true, &work) },
    "vernier" => ->(&work) { Vernier.profile(interval: 1000, &work) },
    "rperf" => ->(&work) { Rperf.start(frequency: 1000, mode: :wall, &work) }
  }.select { |name, _| Harness.loadable?(name) && require(name) }

  # From a peer's result: pairs of a method's name and a part of its total time.
  READERS = {
    "stackprof" => ->(result) { result[:frames].values.map { |frame| frame.values_at(:name, :total_samples) } },
    "vernier" => lambda do |result|
      result.enum_for(:each_sample).flat_map { |stack, weight| stack.frames.map(&:label).uniq.product([weight]) }
    end,
    "rperf" => lambda do |result|
      result[:aggregated_samples].flat_map { |frames, weight| frames.map(&:last).uniq.product([weight]) }
    end
  }.freeze

  OWN_TOTALS = lambda do |&work|
    Dir.mktmpdir do |folder|
      report = Harness.parse(Corkscrews.sample(output: "#{folder}/a.cork", &work).report(+"", format: :json))
      report[:methods].map { |method| method.values_at(:name, :total_ns) }
    end
  end

  TOTALS = { "Corkscrews" => OWN_TOTALS }.merge(
    PEERS.to_h { |name, peer| [name, ->(&work) { READERS[name].call(peer.call(&work)) }] }
  ).freeze
end
