# frozen_string_literal: true

require_relative "harness"

# examples/shop, under the Ruby that has its gems.
module Shop
  SERVERS = File.join(Harness::ROOT, "bin/with-servers")
  SERVE = ["ruby", File.join(Harness::ROOT, "examples/shop/serve.rb")].freeze
  LOAD = { "WRK_SCRIPT" => "#{Harness::ROOT}/bench/redmine/load.lua",
           "ROUTES" => "#{Harness::ROOT}/examples/shop/routes.lua" }.freeze

  module_function

  def corkscrews(*arguments) = Harness.output(SERVERS, "corkscrews", *arguments, env: LOAD)

  # An environment, and the words.
  def command(seconds, threads:, workers:, rate: nil, settle: 0)
    env = LOAD.merge("RAILS_MAX_THREADS" => threads.to_s, "RATE" => rate&.to_s, "SETTLE" => settle.to_s)
    [env, SERVERS, *SERVE, seconds.to_s, workers.to_s]
  end

  def serve(...) = command(...).then { |env, *words| Harness.output(*words, env:) }
end
