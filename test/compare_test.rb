# frozen_string_literal: true

require "test_helper"

# `compare`, its gate and `--base`. The statistics are tested in the core.
class CompareTest < CorkscrewsTest
  SERVER = <<~RUBY
    require "socket"
    require "corkscrews"
    app = Corkscrews::Rack.new(->(_) { Array.new(Integer(ARGV[0])) { Object.new } && [Integer(ARGV[1]), {}, []] })
    server = TCPServer.new("127.0.0.1", Integer(ENV.fetch("PORT")))
    File.write(File.join(ENV.fetch("TMPDIR"), "mine"), ENV.fetch("PORT"))
    loop do
      client = server.accept
      app.call({ "REQUEST_METHOD" => "GET", "PATH_INFO" => "/" }).last.then { _1.close if _1.respond_to?(:close) }
      client.close
    end
  RUBY
  LOAD = "test $(cat $TMPDIR/mine) = $PORT && " \
         "#{RUBY} -rsocket -e '30.times { TCPSocket.new(*ARGV).read }' 127.0.0.1 $PORT".freeze

  def test_a_progress_point_and_the_whole_run_are_both_measured
    write("app.rb", "puts 'noise'; 20.times { sleep Float(ARGV[0]); Corkscrews.progress }")
    result = compare("--pairs", "2", "#{RUBY} app.rb 0.02", "#{RUBY} app.rb 0.001")
    assert_equal([["default", 2], ["whole run", 2]], result[:points].map { |point| point.values_at(:name, :pairs) })
    assert_operator result[:points].first[:after_ns], :<, result[:points].first[:before_ns]
    assert_equal(%w[wall cpu objects peak_memory], result[:measures].map { |measure| measure[:name] })
  end

  def test_a_suite_that_loads_more_slowly_fails_the_gate_and_the_method_is_named
    write("a_test.rb", <<~RUBY)
      require "minitest/autorun"
      def heavy_gem = sleep(1)
      heavy_gem if ENV["HEAVY"]
      Class.new(Minitest::Test) { 10.times { |i| define_method("test_\#{i}") { sleep 0.002 } } }
    RUBY
    result = corkscrews("compare", "-q", "--pairs", "5", "--threshold", "1", "-o", "a.txt", "#{RUBY} a_test.rb",
                        "HEAVY=1 #{RUBY} a_test.rb")
    assert_equal 1, result.ending, File.read(path("a.txt"))
    assert_match(/wall time grew by .* past the threshold of 1%/, result.err)
    assert_match(/\AComparison\nSlower: \+\d+.*Methods that moved.*Object#heavy_gem/m, File.read(path("a.txt")))
  end

  def test_objects_and_a_short_peak_of_memory_have_thresholds_of_their_own
    write("app.rb", "('x' * Integer(ARGV[0])).clear; 100_000.times { Object.new }")
    result = corkscrews("compare", "-q", "--pairs", "3", "-f", "json", "--threshold", "objects=1", "--threshold",
                        "peak_memory=50", "--", RUBY, "app.rb", "1", "--", RUBY, "app.rb", "100000000")
    gates = JSON.parse(result.out)["gates"].map { |gate| gate.values_at("name", "verdict") }
    assert_equal [%w[objects pass], %w[peak_memory fail]], gates
    assert_equal 1, result.ending
  end

  def test_together_an_added_sleep_never_passes_in_silence
    write("app.rb", "sleep 0.3 if ARGV[0]")
    result = corkscrews("compare", "-q", "--together", "--pairs", "4", "--threshold", "1000", "-o", "a.md", "--", RUBY,
                        "app.rb", "--", RUBY, "app.rb", "nap")
    assert_equal 0, result.ending
    assert_match(/Waits in Kernel#sleep went from 0 ns to \d/, result.err)
    assert_match(/\A<!-- corkscrews compare -->\n.*CPU time.*> \*\*Warning:\*\* Waits/m, File.read(path("a.md")))
  end

  def test_every_run_gets_the_same_input_and_needs_no_ruby
    result = compare("--pairs", "2", "wc -c >>sizes", "wc -c >>sizes", input: "x" * 60_000)
    assert_equal %w[60000] * 4, File.read(path("sizes")).split
    assert_equal(%w[wall cpu], result[:measures].map { |measure| measure[:name] })
    assert_match(/no Ruby process/, corkscrews("compare", "--threshold", "objects=1", "true", "true").err)
    succeed("sh", "-c", 'yes | "$@"', "sh", *COMMAND, "compare", "-q", "--together", "--pairs", "2", "head -1", "true")
  end

  def test_a_variant_that_fails_is_an_error_and_stops_the_other
    result = corkscrews("compare", "-q", "--together", "-o", "a.txt", "sleep 100", "exit 3", patience: 60)
    assert_equal 1, result.ending
    assert_equal "corkscrews: the new variant failed (status 3), so nothing is compared\n", result.err
    assert_empty Dir.children(@folder)
  end

  def test_a_variant_that_hangs_is_stopped_soon_after_the_budget
    [[], ["--together"]].each do |flags|
      result = corkscrews("compare", "-q", "--budget", "1", *flags, "true", "exec sleep 600", patience: 60)
      assert_equal 1, result.ending
      assert_match(/the new variant ran for too long/, result.err)
    end
  end

  def test_servers_are_compared_by_request_each_on_its_own_port
    write("server.rb", SERVER)
    flags = ["--together", "--pairs", "2", "--load", LOAD, "exec #{RUBY} server.rb 1000 200"]
    result = compare(*flags, "exec #{RUBY} server.rb 2000 200")
    assert_equal "request", result[:per]
    assert_in_delta 1000, result[:measures].find { _1[:name] == "objects" }.then { _1[:after] - _1[:before] }, 5
    assert_match(/30 of 30 requests or jobs of the new variant ended in an error/,
                 corkscrews("compare", *flags, "exec #{RUBY} server.rb 1 404").err)
  end

  def test_a_base_runs_the_commit_with_what_git_ignores_and_leaves_the_repository_alone
    repository
    before = state
    result = compare("--base", "HEAD", "--pairs", "2", "--", RUBY, path("repo/sub/bench.rb"),
                     chdir: path("repo/sub"), env: { "GIT_INDEX_FILE" => path("repo/.git/index") })
    assert_in_delta 20_000, result[:measures].find { _1[:name] == "objects" }.then { _1[:after] - _1[:before] }, 500
    assert_equal before, state
  end

  def test_an_interrupted_base_leaves_nothing_behind
    repository
    Dir.mkdir(path("temporary"))
    before = state
    result = corkscrews("compare", "--base", "HEAD", "touch #{path("started")}; exec sleep 100",
                        chdir: path("repo"), env: { "TMPDIR" => path("temporary") }) do |pid|
      await("a run") { File.exist?(path("started")) }
      Process.kill("INT", pid)
    end
    assert_equal [1, [], before], [result.ending, Dir.children(path("temporary")), state]
  end

  def test_a_mistake_is_refused_before_any_run
    write("notes.txt", "mine")
    { %w[--threshold speed=1] => /one of wall/, %w[--pairs 3 --budget 9] => /not both/, %w[-o notes.txt] => /no report/,
      %w[--together --load] << "wrk http://127.0.0.1:3000/" => /\$PORT for 3000/, %w[--base main] => /git repository/ }
      .each do |flags, message|
      result = corkscrews("compare", *flags, "touch ran", "touch ran",
                          env: { "GIT_CEILING_DIRECTORIES" => File.dirname(@folder) })
      assert_equal 2, result.ending
      assert_match message, result.err
    end
    refute_path_exists path("ran")
  end

  private

  def compare(*arguments, **options)
    JSON.parse(succeed(*COMMAND, "compare", "-q", "-f", "json", *arguments, **options).out, symbolize_names: true)
  end

  def git(*words) = succeed("git", "-C", "repo", "-c", "user.name=a", "-c", "user.email=a@example.com", *words)

  # The benchmark is untracked, and needs an ignored file and a neighbour of the repository.
  def repository
    need("git")
    { "repo/.gitignore" => "*.yml", "repo/sub/app.rb" => "COUNT = 10_000", "engine.rb" => "" }.each { write(*_1) }
    [%w[init -q], %w[add .], %w[commit -q -m first]].each { |words| git(*words) }
    write("repo/sub/app.rb", "COUNT = 20_000")
    git("add", ".")
    write("repo/sub/app.rb", "COUNT = 30_000")
    write("repo/sub/secret.yml", "")
    write("repo/sub/bench.rb",
          "require_relative 'app'; require '../../engine'; File.read('secret.yml'); COUNT.times { Object.new }")
  end

  def state
    files = Dir.glob("repo/**/*", File::FNM_DOTMATCH, base: @folder).select { |name| File.file?(path(name)) }
    files.to_h { |name| [name, [File.mtime(path(name)), File.binread(path(name))]] }
  end
end
