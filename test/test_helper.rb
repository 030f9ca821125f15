# frozen_string_literal: true

require "fileutils"
require "json"
require "minitest/autorun"
require "open3"
require "rbconfig"
require "tmpdir"
require "zlib"
require_relative "../rakelib/tools"

# A script's `command &` starts it with INT ignored, which every program of a test would inherit.
trap("INT", "DEFAULT")

# Every test runs the gem in other processes, in a folder of its own.
class CorkscrewsTest < Minitest::Test
  ROOT = File.expand_path("..", __dir__)
  RUBY = RbConfig.ruby
  COMMAND = [RUBY, File.join(ROOT, "exe/corkscrews")].freeze

  Result = Struct.new(:out, :err, :status) do
    def ending = status.exitstatus || Signal.signame(status.termsig)
  end

  def setup
    @folder = File.realpath(Dir.mktmpdir("corkscrews-test"))
  end

  def teardown = FileUtils.rm_rf(@folder)

  private

  def path(name) = File.join(@folder, name)

  def write(name, text)
    FileUtils.mkdir_p(File.dirname(path(name)))
    File.binwrite(path(name), text)
    path(name)
  end

  # All that a recording of one part holds, with its chunks inflated.
  def contents(file = path("profile.cork"))
    File.open(file, "rb") do |input|
      text = input.read(12)
      text << payload(input) until input.eof?
      text
    end
  end

  def payload(input)
    is_deflated, length = input.read(12).unpack1("V").divmod(2**31)
    is_deflated.zero? ? input.read(length) : Zlib::Inflate.new(-Zlib::MAX_WBITS).inflate(input.read(length))
  end

  # A command that hangs is killed with its whole group, which the test itself started.
  def execute(*command, env: {}, input: "", patience: 120, **options)
    env = { "RUBYLIB" => File.join(ROOT, "lib"), "RUBYOPT" => nil }.merge(env)
    Open3.popen3(env, *command.map(&:to_s), chdir: @folder, pgroup: true, **options) do |stdin, out, err, waiter|
      readers = [out, err].map { |stream| Thread.new { stream.read.force_encoding(Encoding::UTF_8) } }
      stdin.write(input)
      stdin.close
      yield waiter.pid if block_given?
      flunk "#{command.join(" ")} hung" unless waiter.join(patience)
      Result.new(*readers.map(&:value), waiter.value)
    ensure
      Process.kill("KILL", -waiter.pid) if waiter.alive?
    end
  end

  def succeed(...)
    execute(...).tap { |result| assert_equal 0, result.ending, "#{result.out}\n#{result.err}" }
  end

  def corkscrews(*arguments, **options, &) = execute(*COMMAND, *arguments, **options, &)

  def report(*arguments) = succeed(*COMMAND, "report", *arguments).out

  def json(file = "profile.cork", *flags) = JSON.parse(report("--format", "json", *flags, file), symbolize_names: true)

  # Records the script, and returns the JSON report.
  def record(mode, source, *flags, **options)
    @run = succeed(*COMMAND, mode, "--quiet", *flags, "--", RUBY, write("app.rb", source), **options)
    json
  end

  # Runs the script with the gem loaded, and returns what its last expression gave.
  def evaluate(source, **options)
    write("app.rb", "require 'corkscrews'; last = begin; #{source}\nend\nFile.binwrite('result', Marshal.dump(last))")
    @run = succeed(RUBY, "app.rb", **options)
    Marshal.load(File.binread(path("result"))) # rubocop:disable Security/MarshalLoad
  end

  def method_in(report, name)
    report[:methods].find { |method| method[:name] == name } or
      flunk "no #{name} among #{report[:methods].first(20).map { |method| method[:name] }}"
  end

  def calls_in(report) = report[:methods].to_h { |method| method.values_at(:name, :calls) }

  def await(what, patience = 30)
    deadline = Time.now + patience
    until (result = yield)
      flunk "gave up waiting for #{what}" if Time.now > deadline
      sleep 0.02
    end
    result
  end

  def with_redis
    pid = spawn("redis-server", "--port", "0", "--unixsocket", path("redis.sock"), "--save", "", out: File::NULL)
    await("Redis") { File.socket?(path("redis.sock")) }
    yield "unix://#{path("redis.sock")}"
  ensure
    Process.kill("TERM", pid) && Process.wait(pid)
  end

  # Where the tools can be installed they have been, so that nothing is skipped there.
  def need(program) = Tools.available?(program) || skip("#{program} is not installed")
end
