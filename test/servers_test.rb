# frozen_string_literal: true

require "net/http"
require "socket"
require "test_helper"

# Real servers, job queues and test frameworks become progress points with no change to their code.
class ServersTest < CorkscrewsTest
  SERVERS = File.join(ROOT, "bin/with-servers")
  PUMA = ["ruby", "-rpuma/cli", "-e", "Puma::CLI.new(ARGV).run", "--"].freeze
  APP = <<~'RUBY'
    run(lambda do |env|
      raise "broken" if env["PATH_INFO"] == "/broken"
      [200, {}, Enumerator.new { |out| out << Process.pid.to_s }]
    end)
  RUBY

  def test_a_puma_cluster_serves_replaces_a_worker_and_stops_cleanly
    port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
    write("config.ru", APP)
    result = with_servers("run", *PUMA, "--preload", "-w", "2", "-b", "tcp://127.0.0.1:#{port}", "config.ru") do |pid|
      Process.kill("KILL", Integer(await("Puma", 300) { get(port, "/first")&.body }))
      200.times { |id| assert_equal "200", await("an answer") { get(port, "/orders/#{id}") }.code }
      assert_equal "500", get(port, "/broken").code
      Process.kill("INT", pid)
    end
    assert_equal [0, true], [result.ending, result.out.include?("Goodbye")], result.err
    assert_operator json[:processes], :>=, 3
    assert_equal [200, nil], visits.values_at("requests: GET /orders/:id", "requests: GET /broken")
    # The worker can be killed before its request has ended.
    assert_match(/\A1 of 20[12] requests failed/, json[:warnings].join)
  end

  def test_sidekiq_and_active_job_count_each_job_once_by_its_class
    need "redis-server"
    write("jobs.rb", <<~RUBY)
      require "active_job"
      def gem(*) = nil # Unpacked packages are on the load path, but are no installed gems.
      class Plain; include Sidekiq::Job; def perform = nil; end
      class Last; include Sidekiq::Job; def perform = Process.kill("TERM", $$); end
      class Active < ActiveJob::Base; self.queue_adapter = :sidekiq; def perform = nil; end
      3.times { Plain.perform_async }; 2.times { Active.perform_later }; Last.perform_async
    RUBY
    sidekiq = "cli = Sidekiq::CLI.instance; cli.parse(%w[-c 1 -r ./jobs.rb]); cli.run"
    result = with_redis do |url|
      with_servers("run", "ruby", "-rsidekiq/cli", "-e", sidekiq, env: { "REDIS_URL" => url })
    end
    assert_equal 0, result.ending, result.out + result.err
    assert_equal({ "jobs" => 6, "jobs: Plain" => 3, "jobs: Active" => 2, "jobs: Last" => 1 }, visits)
  end

  def test_rspec_examples
    write("a_spec.rb", "RSpec.describe(1) { 3.times { it('holds') { expect(1).to eq 1 } } }")
    result = with_servers("run", "ruby", "-rrspec/autorun", "a_spec.rb")
    assert_equal [0, { "examples" => 3 }], [result.ending, visits], result.out + result.err
  end

  def test_minitest_reporters_wraps_the_same_method
    write("a_test.rb", <<~RUBY)
      %w[minitest/autorun minitest/reporters].each { |library| require library }
      Minitest::Reporters.use!
      class T < Minitest::Test; def test_a = pass; end
    RUBY
    result = with_servers("run", "ruby", "a_test.rb")
    assert_equal [0, { "examples" => 1 }], [result.ending, visits], result.out + result.err
  end

  def test_a_wait_for_a_semaphore_of_async_has_its_own_stack
    write("app.rb", <<~RUBY)
      %w[async async/semaphore].each { |library| require library }
      def guarded(semaphore, task) = semaphore.acquire { task.sleep(0.1) }
      Async { |top| Async::Semaphore.new(1).then { |one| 3.times { top.async { |task| guarded(one, task) } } } }
    RUBY
    assert_equal 0, with_servers("sample", "ruby", "app.rb").ending
    assert_in_delta 3e8, method_in(json, "Async::Semaphore#wait")[:total_ns], 1e8
  end

  def test_minitest_examples
    record("run", "require 'minitest/autorun'\nclass T < Minitest::Test; def test_a = pass; def test_b = pass; end")
    assert_equal({ "examples" => 2 }, visits)
  end

  def test_the_middleware_counts_a_request_when_its_body_closes_and_one_that_raises_apart
    evaluate(<<~RUBY)
      app = Corkscrews::Rack.new(Corkscrews::Rack.new(->(env) { env["PATH_INFO"] == "/x" ? raise : [200, {}, ["a"].each] }))
      request = ->(path) { app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => path) }
      Corkscrews.run do
        request.call("/never-closed")
        (request.call("/x") rescue nil)
        100.times { |n| request.call("/page-\#{n.to_s.tr("0-9", "a-j")}/1").last.tap(&:close).close }
      end.kind
    RUBY
    # Sixty paths get a name, and the one that failed is the first.
    assert_equal [100, nil, 41, 61],
                 [*visits.values_at("requests", "requests: GET /x", "requests: (other)"), visits.size]
  end

  private

  def visits = json[:points].to_h { |point| point.values_at(:name, :visits) }.except("whole run")

  # Debian's builds are for one Ruby, which need not be the one that runs the tests.
  def with_servers(mode, *command, env: {}, &)
    execute(SERVERS, "corkscrews", mode, "-q", "--", *command, env: env, patience: 600, &)
  end

  def get(port, route)
    Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get(route) }
  rescue SystemCallError, EOFError
    nil
  end
end
