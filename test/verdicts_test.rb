# frozen_string_literal: true

require "socket"
require "test_helper"

# What is said about a prediction.
class VerdictsTest < CorkscrewsTest
  ROUTES = <<~RUBY
    require "corkscrews"
    def export = 300_000.times { |row| row * row }
    def status = sleep(0.002)
    app = Corkscrews::Rack.new(->(env) { send(env["PATH_INFO"][1..]) && [200, {}, []] })
    deadline = Time.now + 2
    threads = %w[/export /status].map do |path|
      Thread.new { app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => path) && Thread.pass while Time.now < deadline }
    end
    threads.each(&:join)
  RUBY
  CLIENT = <<~RUBY
    %w[corkscrews net/http].each { |library| require library }
    def quote = Net::HTTP.start("127.0.0.1", PORT, nil) { |http| http.get("/quotes?key=1") }
    deadline = Time.now + 3
    Array.new(3) { Thread.new { quote && Corkscrews.progress while Time.now < deadline } }.each(&:join)
  RUBY

  def test_a_route_is_told_its_own_code_first_and_no_better_gain_stands_below_a_worse_verdict
    report = record("run", ROUTES, "--replay-only")
    status = report[:points].find { _1.values_at(:name, :type) == ["requests: GET /status", "latency"] }
    assert_equal [true], status[:targets].select { _1[:line] == 2 }.map { _1[:in_other_routes] }.uniq
    assert_equal [false], status[:targets].select { _1[:line] == 3 }.map { _1[:in_other_routes] }.uniq
    report[:points].each do |point|
      gains = point[:targets].group_by { _1[:verdict] }.transform_values { |all| all.map { gain_of(_1) } }
      assert_operator gains.fetch("pays", [100]).min, :>=, gains.fetch("no_gain", [0]).max
    end
  end

  def test_a_wait_for_a_service_is_named_by_its_host_and_pays
    server = TCPServer.new("127.0.0.1", 0)
    service = Thread.new { loop { Thread.new(server.accept) { |client| answer(client) } } }
    best = record("run", "PORT = #{server.addr[1]}; #{CLIENT}").dig(:points, 0, :targets, 0)
    assert_equal ["pays", 2], best.values_at(:verdict, :line)
    assert_in_delta 46, gain_of(best), 10
    assert_match(/1\. .*127\.0\.0\.1/, report("profile.cork"))
  ensure
    service.kill.join
    server.close
  end

  def test_only_a_lock_that_somebody_waited_for_is_said_to_be_held
    holds = [1, 2].map do |threads|
      report = record("run", <<~RUBY, "--replay-only")
        require "corkscrews"
        lock = Mutex.new
        def commit = sleep(0.004)
        work = proc { 60.times { lock.synchronize { commit } && Corkscrews.progress } }
        Array.new(#{threads}) { Thread.new(&work) }.each(&:join)
      RUBY
      report[:points].first[:targets].find { _1[:line] == 3 }.dig(:holds, :kind)
    end
    assert_equal [nil, "lock"], holds
  end

  def test_one_request_prints_only_numbers
    %w[run sample].each do |mode|
      record(mode, "require 'corkscrews'; Corkscrews::Rack.new(->(_) { sleep(0.05) && [200, {}, []] }).call({})")
      %w[text brief json].each { |format| refute_match(/NaN|\binf\b/, report("-f", format, "profile.cork")) }
    end
  end

  private

  def gain_of(target) = target[:curve].find { _1[:speedup] == 50 }&.fetch(:gain) || 0

  def answer(client)
    client.gets("\r\n\r\n") && sleep(0.03)
    client.write("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
  ensure
    client.close
  end
end
