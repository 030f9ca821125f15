# frozen_string_literal: true

require "support/browser"
require "support/programs"
require "test_helper"

# Load each export in its own viewer; docs/development.md lists them
class ViewersTest < CorkscrewsTest
  SOURCE = Programs::ORDINARY + Programs::HOSTILE

  def test_pprof
    need "go"
    %w[trace sample].each do |mode|
      ours = record(mode, SOURCE)
      report("-o", "a.pb.gz", "profile.cork")
      top = succeed("go", "tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", "a.pb.gz").out
      assert_includes top, "of #{ours[:total_ns]}ns total"
      assert_match(/ #{method_in(ours, "Object#top")[:total_ns]}ns .* Object#top$/, top)
    end
    assert_match(%r{route:.*\n.*: /a$}, succeed("go", "tool", "pprof", "-tags", "a.pb.gz").out)
  end

  def test_speedscope_and_folded
    need "speedscope"
    page = File.join(File.realpath(`which speedscope`.chomp), "../../dist/release/index.html")
    %w[trace sample].product(%w[a.speedscope.json a.folded]) do |mode, file|
      ours = record(mode,
                    "def nap = sleep(0.25)\nnap\n#{Programs::HOSTILE.gsub("Thread.new", "tap").gsub(".join", "")}")
      report("-o", file, "profile.cork")
      total = method_in(ours, "Object#nap")[:total_ns]
      shown = file.end_with?("json") ? format("%.2fms", total / 1e6) : total.to_s.gsub(/\d(?=(\d{3})+$)/, '\0,')
      assert_match(/#{shown} .*Object#nap/m, in_speedscope(File.expand_path(page), file))
    end
  end

  def test_firefox
    need "profiler-cli"
    %w[trace sample].each do |mode|
      ours = record(mode, SOURCE)
      functions = in_firefox(%w[thread select t-0], %w[thread functions --json --include-idle --search Object#top])
      total = JSON.parse(functions)["functions"].first["totalSamples"]
      assert_in_delta method_in(ours, "Object#top")[:total_ns] / 1e6, total, 0.01
    end
    record("run", Programs::PROGRESSING)
    assert_match(/Baseline.*Experiment|Experiment.*Baseline/m, in_firefox(%w[thread select t-1], %w[thread markers]))
  end

  def test_coz
    page = Dir.glob("/usr/share/**/coz-profiler/**/index.htm{,l}").first or skip "coz-profiler is not installed"
    ours = record("run", Programs::PROGRESSING, "--speedup", "50")[:points].first[:targets].first
    Browser.open do |browser|
      browser.visit("file://#{page}")
      text = report("-f", "coz", "profile.cork").to_json
      plots = browser.evaluate("new Profile(#{text}, null, null, () => 0, () => 0).getSpeedupData(0)")
      theirs = plots.first["progress_points"].find { |point| point["name"] == "default" }["measurements"].last
      assert_in_delta ours[:curve].first[:gain], 100 * theirs["progress_speedup"], 3
    end
  end

  private

  def in_speedscope(page, file)
    write("load.js", "speedscope.loadFileFromBase64(#{file.to_json}, #{[File.binread(path(file))].pack("m0").to_json})")
    Browser.open do |browser|
      browser.visit("file://#{page}#localProfilePath=#{path("load.js")}&view=sandwich")
      await("speedscope") { browser.evaluate("document.body.innerText")[/.*Object#nap.*/m] }
    end
  end

  def in_firefox(*commands)
    report("--firefox", "firefox.json", "profile.cork")
    ask = ->(*words) { succeed("profiler-cli", *words, env: { "PROFILER_CLI_SESSION_DIR" => path("sessions") }).out }
    ask.call("load", "firefox.json")
    commands.map { |words| ask.call(*words) }.last
  ensure
    ask&.call("stop")
  end
end
