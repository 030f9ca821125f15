# frozen_string_literal: true

# Hold the counts of requests, jobs and statements to those of the real servers, runners and drivers
#
# A gem that is not on the load path is taken from LIBRARIES=FOLDER, where NAME/rubylib holds its load
# path. POSTGRES_URL and MYSQL_URL name databases that the tests may write to. MODE=run records
# with that command instead of `sample`.

require "net/http"
require "socket"
require "test_helper"

# Each program of test/long/libraries writes down what its library did.
class LibraryCase < CorkscrewsTest
  SERVERS = File.join(ROOT, "bin/with-servers")
  PROGRAMS = File.join(__dir__, "libraries")
  PROBE = "def gem(*) = nil; %w[rails active_job active_model].each { require _1 }; require ARGV[0]"

  private

  # By the name of its folder, and that of the file to require.
  def use(libraries)
    files = libraries.keys.map { |name| File.join(ENV.fetch("LIBRARIES", @folder), name.to_s, "rubylib") }
    paths = files.select { |file| File.exist?(file) }.map { |file| File.read(file).strip }
    @env = { "RUBYLIB" => [File.join(ROOT, "lib"), *paths].join(":"), "RAILS_ENV" => "production",
             "SECRET" => "hunter2" }
    libraries.each_value do |feature|
      result = execute(SERVERS, "ruby", "-e", PROBE, feature, env: @env)
      skip "#{feature} cannot be required: see LIBRARIES" unless result.status.success?
    end
  end

  def url(name) = ENV.fetch(name) { skip "#{name} is not set" }

  def profile(*command, env: {}, &)
    FileUtils.cp(Dir.glob("#{PROGRAMS}/*"), @folder)
    result = execute(SERVERS, "corkscrews", ENV.fetch("MODE", "sample"), "-q", "--", "ruby", *command,
                     env: @env.merge(env), patience: 300, &)
    assert_equal 0, result.ending, result.out + result.err
    @report = json
    assert_empty @report[:warnings].grep(/hook|damaged/)
    refute contents.include?("hunter2"), "a secret is in the recording"
  end

  def rows(of) = @report[:per_request].select { |row| row[:of] == of && row[:name] }.to_h { |row| [row[:name], row] }

  # For each name, how many succeeded and how many failed.
  def counts(of) = rows(of).transform_values { |row| row.values_at(:count, :failed) }

  # The same, from a name and whether it failed for each line of a log.
  def tally(lines) = lines.group_by(&:first).transform_values { |all| all.partition { !_1.last }.map(&:size) }

  def truth = JSON.load_file(path("truth.json"))
end

# Against the statuses that the client got, and Rack's own log for the app mounted at /api.
class RequestsTest < LibraryCase
  ROUTES = {
    "/orders/7" => "GET /orders/:id", "/broken" => "GET /broken", "/refused" => "GET /refused",
    "/streamed" => "GET /streamed", "/chunks" => "GET /chunks", "/api/orders/7" => "GET /api/orders/:id",
    "/api/refused" => "GET /api/refused", "/api/streamed" => "GET /api/streamed", "/hunter2" => "GET (no route)",
    "/shop/carts/hunter2" => "GET /shop/carts/:name", "/shop/hunter2" => "GET (no route)"
  }.freeze
  PUMA = ["-rpuma/cli", "-e", "Puma::CLI.new(ARGV).run", "--"].freeze
  LAUNCH = 'require (name = ARGV.shift); load Dir[File.join($LOAD_PATH.resolve_feature_path(name).last, "../../' \
           '{exe,bin}", name).then { File.expand_path(_1) }].first'

  { puma5: 5, puma6: 6, puma7: 7, puma8: 8 }.each do |name, version|
    define_method("test_#{name}") do
      use name => "puma"
      found = succeed(SERVERS, "ruby", "-rpuma/const", "-e", "print Puma::Const::VERSION", env: @env).out
      skip "Puma is #{found}: see LIBRARIES" unless found.to_i == version
      check { |port| [*PUMA, "-w", 2, "-b", "tcp://127.0.0.1:#{port}"] }
    end
  end

  def test_puma_counts_no_request_whose_client_has_gone
    use puma8: "puma"
    serve(-> { [*PUMA, "-t", "1:1", "-b", "tcp://127.0.0.1:#{_1}"] }, "INT") do |port|
      sockets = [*["/chunks"] * 10, *["/orders/7"] * 5].map do |route|
        TCPSocket.new("127.0.0.1", port).tap { _1.write("GET #{route} HTTP/1.0\r\n\r\n") }
      end
      sockets.pop(5).each(&:close)
      sockets.each(&:read).each(&:close)
    end
    assert_equal({ "GET /chunks" => [10, 0] }, counts("requests").except("GET /ready"))
    assert_equal 11, @report.dig(:per_request, 0, :count)
  end

  %w[unicorn pitchfork].each do |name|
    define_method("test_#{name}") do
      use name => name
      check("QUIT") { |port| ["-e", LAUNCH, name, "-E", "none", "-l", "127.0.0.1:#{port}"] }
    end
  end

  def test_falcon
    use falcon: "falcon"
    check do |port|
      ["-rfalcon/command", "-e", "Falcon::Command.call", "serve", "-n", 1, "-b", "http://127.0.0.1:#{port}"]
    end
  end

  private

  def serve(command, signal)
    port = TCPServer.open("127.0.0.1", 0) { |server| server.addr[1] }
    profile(*command.call(port)) do |pid|
      await("the server", 120) { get(port, "/ready") }
      yield port
      sleep 0.5
      Process.kill(signal, pid)
    end
  end

  def check(signal = "INT", &command)
    answers = nil
    serve(command, signal) do |port|
      client = -> { (ROUTES.to_a * 2).map { |route, name| [name, get(port, route) >= 500] } }
      answers = Array.new(3) { Thread.new(&client) }.flat_map(&:value)
    end
    assert_equal tally(answers), counts("requests").except("GET /ready")
    check_log
    check_bodies
  end

  def check_log
    lines = File.read(path("api.log")).scan(/"(GET \S+) .*" (\d+)/)
    assert_equal(tally(lines.map { |route, status| [route.sub(/\d+/, ":id"), status.to_i >= 500] }),
                 counts("requests").select { |name, _| name.start_with?("GET /api") })
  end

  # Each sleeps and sends statements as its body is read.
  def check_bodies
    bodies = rows("requests").values_at("GET /streamed", "GET /api/streamed", "GET /chunks")
    bodies.each { |row| assert_operator row[:time_ns], :>=, 4e7, row[:name] }
    assert_equal([2, 2, 2, 1], [*bodies, rows("requests")["GET /orders/:id"]].map { |row| row[:queries] })
  end

  def get(port, route)
    Net::HTTP.start("127.0.0.1", port, nil, max_retries: 0) { |http| http.get(route) }.code.to_i
  rescue Errno::ECONNREFUSED
    nil
  end
end

# Against each runner's own log of its jobs.
class JobsTest < LibraryCase
  ACTIVE = { "ImportJob" => [3, 0], "NotifyJob" => [2, 0], "BrokenJob" => [0, 2], "SurvivingJob" => [1, 0] }.freeze

  def test_sidekiq
    need "redis-server"
    use sidekiq: "sidekiq"
    with_redis do |url|
      profile("-rsidekiq/cli", "-e", "Sidekiq::CLI.instance.then { _1.parse(%w[-c 2 -r ./sidekiq_jobs.rb]); _1.run }",
              env: { "REDIS_URL" => url })
    end
    log = File.read(path("sidekiq.log"))
    lines = log.scan(/class=(\w+) .*: (done|fail)$/).map { |job, word| [job, word == "fail"] }
    assert_equal [ACTIVE.merge("Plain" => [2, 0], "Failing" => [0, 1], "Retried" => [0, 1])] * 2,
                 [tally(lines), counts("jobs")]
  end

  def test_solid_queue
    use solid_queue: "solid_queue"
    check "solid_queue", "sqlite3:queue.db?timeout=5000&pool=10"
  end

  def test_good_job
    use good_job: "good_job", pg: "pg"
    check "good_job", url("POSTGRES_URL")
  end

  def test_active_job_on_its_own_threads
    use active_job: "active_job"
    check "async", "sqlite3:queue.db"
  end

  private

  def check(runner, database)
    profile("runners.rb", runner, env: { "DATABASE_URL" => database })
    assert_equal [ACTIVE, ACTIVE], [tally(truth), counts("jobs")]
  end
end

# Against each library's log, or its server's count, for one request.
class StatementsTest < LibraryCase
  DATABASES = { "sqlite3" => nil, "pg" => "POSTGRES_URL", "mysql2" => "MYSQL_URL", "trilogy" => "MYSQL_URL" }.freeze

  SLOW = Hash.new("SELECT SLEEP(0.3) AS slow").merge(
    "pg" => "SELECT pg_sleep(0.3) AS slow",
    "sqlite3" => "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2e6) SELECT count(*) AS slow FROM n"
  ).freeze

  DATABASES.each_key do |driver|
    define_method("test_plain_#{driver}") { check("drivers.rb", driver) }
    define_method("test_sequel_on_#{driver}") { check("sequel_app.rb", driver, sequel: "sequel") }
    define_method("test_active_record_on_#{driver}") do
      check("rails_app.rb", driver)
      assert_equal(truth["routes"], rows("requests").transform_values { |row| row[:queries] })
    end
  end

  private

  def check(program, driver, **libraries)
    use(driver => driver, **libraries)
    profile(program, driver, *DATABASES[driver]&.then { |name| url(name) }, env: { "SLOW" => SLOW[driver] })
    route, count = truth.values_at("route", "count")
    assert_operator count, :>, 5
    assert_equal count, rows("requests").fetch(route)[:queries]
    assert_operator time_in("AS slow"), :>, 5e7 if @report[:kind] == "sample"
    check_names(statements(route), count)
  end

  def time_in(text) = @report[:methods].select { |method| method[:name].include?(text) }.sum { _1[:self_ns] }

  def check_names(names, count)
    assert_equal count, names.size, names.join("\n")
    assert_equal 3, names.grep(/\ASELECT .*name\W? = \?/i).tally.values.max, names.join("\n")
  end

  def statements(route)
    id = @report[:slowest_requests].find { |request| request[:name] == route }.fetch(:id)
    json("profile.cork", "--request", id).dig(:request, :waterfall).filter_map { _1[:name] if _1[:kind] == "query" }
  end
end
