# frozen_string_literal: true

require "net/http"
require "support/guide_project"
require "support/pyroscope_mock"
require "test_helper"

# Run the commands of the README and the guides in a small Rails application, with shorter times (ONLY=servers)
class GuidesTest < CorkscrewsTest
  PAGES = Dir.glob("#{ROOT}/{README,docs/*}.md").to_h do |file|
    [File.basename(file, ".md"), File.read(file, mode: "r:UTF-8")]
  end
  PORT = 3000
  # These go on until they are stopped.
  ENDLESS = /corkscrews (?:watch|sample) .*(?:puma|rails server)\z/
  SHORTER = { /-d\d+/ => "-d4", /--(warmup|every|duration) \d+/ => '--\1 1', /serve.rb 60/ => "serve.rb 4",
              /corkscrews (tune|compare)(?!.*--pairs)/ => 'corkscrews \1 --budget 40',
              /attach 4242\z/ => "attach 4242 --duration 1", "/var/log/profiles" => "profiles" }.freeze

  PAGES.each do |name, text|
    lines = text.scan(/^```sh\n(.*?)^```/m).join.gsub("\\\n", "").lines(chomp: true)
    commands = lines.grep(/corkscrews [a-z]+ /).map { |line| line.sub(/ +#.*/, "") }
    next if commands.empty? || !ENV.fetch("ONLY", name).split(",").include?(name)

    define_method("test_#{name}") { commands.each { |command| check(shortened(command)) } }
  end

  def setup
    super
    # The guides name this port, so it must be free.
    TCPServer.open("127.0.0.1", PORT) { nil }
    GuideProject::FILES.each { |name, text| File.chmod(0o755, write(name, text)) }
    %w[examples bin/exec bin/with-servers].each { |name| File.symlink(File.join(ROOT, name), path(name)) }
    succeed("sh", "-c", "git init -qb main && git add . && git -c user.name=test -c user.email=test commit -qm test")
  end

  private

  def shortened(command) = SHORTER.reduce(command) { |text, change| text.gsub(*change) }

  def check(command)
    record_first(command)
    return attach(command) if command.include?("4242")

    pyroscope = PyroscopeMock.new if command.include?("--push")
    command = command.sub(%r{https://\S+}) { pyroscope.url }
    command.match?(ENDLESS) ? serving(command) { sleep 1.5 } : assert_ends_well(shell(command), command)
    refute_empty pyroscope.pushes if pyroscope
  ensure
    pyroscope&.stop
  end

  # For a page that reads a recording which another page makes.
  def record_first(command)
    command.scan(/\b(?:profile|old|new)\.cork/).reject { File.exist?(path(_1)) }.each do |file|
      next FileUtils.cp(path("old.cork"), path(file)) if file == "new.cork"

      load = "wrk -c8 -d6 http://127.0.0.1:#{PORT}/"
      assert_ends_well shell("corkscrews run -q -o #{file} --load '#{load}' -- bundle exec puma"), file
    end
  end

  def attach(command)
    serving("env RUBYOPT=-rcorkscrews/listen bundle exec puma", "KILL") do |pid|
      assert_ends_well shell(command.sub("4242", pid.to_s)), command
    end
  end

  def serving(command, signal = "INT")
    result = shell(command) do |pid|
      3.times { await("the server") { answers? } }
      yield pid
    ensure
      Process.kill(signal, -pid)
    end
    assert_ends_well result, command if signal == "INT"
  end

  def answers?
    Net::HTTP.start("127.0.0.1", PORT, nil) { |http| http.get("/").value || true }
  rescue Errno::ECONNREFUSED
    false
  end

  def shell(command, &)
    env = { "PORT" => PORT.to_s, "BINDING" => "127.0.0.1", "PATH" => "#{path("tools")}:#{ENV.fetch("PATH")}" }
    execute("#{ROOT}/bin/with-servers", "sh", "-c", "exec env #{command}", env:, patience: 200, &)
  end

  def assert_ends_well(result, command) = assert_equal(0, result.ending, "#{command}\n#{result.out}\n#{result.err}")
end
