# frozen_string_literal: true

require "support/pages"
require "test_helper"

# Finding one's way in a page of samples, and in a diff of two.
class HTMLSamplesTest < CorkscrewsTest
  include Pages

  PROGRAM = <<~'RUBY'
    def shared
      Integer("1")
      sleep 0.01
    end
    def needle = sleep(0.004)
    def dig(depth) = depth.zero? ? needle : dig(depth - 1)
    def spin = Time.now.then { |began| Array.new(20) { +"garbage" } until Time.now > began + 0.25 }
    14.times { |number| eval("def caller_#{number} = shared\ncaller_#{number}") }
    dig(60)
    Array.new(2) { Thread.new { spin } }.each(&:join)
  RUBY
  # The time in GC that the timeline's last lane holds.
  GC_LANE = <<~JS
    (({ lanes, start, end }) => binnedSpans(lanes, 7, [start, end], 100).slice(lanes.length * 700).reduce((a, b) => a + b) * (end - start) / 100)(timelineLanes())
  JS

  def test_search_source_callers_and_headline_lead_to_the_code
    report = record("sample", PROGRAM)
    showing("report", "profile.cork") do |browser|
      assert_in_epsilon method_in(report, "(garbage collection)")[:self_ns], browser.evaluate(GC_LANE), 0.01
      browser.follow("Object#shared", within: "#methods")
      assert_match(/sleep 0.01/, browser.text("#source .selected"))
      browser.follow("Show all 14")
      assert_equal 14, browser.texts("#details button").grep(/caller_/).size
      browser.focus("input[type=search]")
      browser.press(*"needle".chars)
      assert_match(/Object#needle/, browser.text("#flame-status"))
      assert_operator browser.value(".flame", "scrollTop"), :>, 800
      browser.choose("#state", "Waiting")
      queued = method_in(report, "(waiting for the GVL)")[:self_ns]
      assert_match(/\AThreads queued for the GVL for #{shown(queued)}. The largest part was in \S/, browser.text("h1"))
    end
  end

  def test_an_address_means_the_same_code_in_another_recording_and_the_theme_is_kept
    record("trace", "def nap = sleep(0.01)\nnap")
    showing("report", "profile.cork") do |browser|
      browser.click(".flame canvas", down: 30)
      address = browser.evaluate("location.hash")
      record("trace", "def other = sleep(0.03)\ndef nap = sleep(0.01)\nother\nnap")
      show("report", "profile.cork", address: "#{address}&weight=x&from=y&state=constructor") do
        assert_match(/\AZoomed. Object#nap/, browser.text("#flame-status"))
        assert_equal "Object#nap", browser.text("#details h3")
      end
      browser.click("#theme")
      browser.reload
      assert_equal "light", browser.evaluate("document.documentElement.dataset.theme")
    end
  end

  def test_a_diff_of_runs_of_different_lengths_is_for_each_request
    write("serving.rb", "require 'corkscrews'\n#{Programs::SERVING}")
    { "old.cork" => [10, 0.04], "new.cork" => [80, 0.008] }.each do |file, (count, time)|
      record("sample", "require_relative 'serving'\ndef serve(path) = sleep(#{time})\n#{count}.times { get('/index') }")
      File.rename(path("profile.cork"), path(file))
    end
    each = JSON.parse(succeed(*COMMAND, "diff", "-f", "json", "old.cork", "new.cork").out)["per_request"]
    showing("diff", "old.cork", "new.cork") do |browser|
      whole, row = [each["whole"], each["changes"].first].map { [shown(_1["before_ns"]), shown(_1["after_ns"])] }
      assert_match(/\Aall · #{whole.join(" → ")} \(−/, browser.text("#flame-status"))
      assert_match(/\A−.*−\d+\.\d%#{row.join}Kernel#sleep/, browser.text("#changes tbody tr"))
      assert_equal each["changes"].count { !_1["within_noise"] }, browser.texts("#changes tbody tr").size
    end
  end

  def test_a_memory_page_splits_by_route_and_its_headline_follows
    write("serving.rb", "require 'corkscrews'\n#{Programs::SERVING}")
    report = record("memory", <<~RUBY)
      require_relative "serving"
      KEPT = []
      def serve(path) = KEPT.push(path * 500) && sleep(0.001)
      200.times { [get("/index"), get("/show")] }
    RUBY
    showing("report", "profile.cork") do |browser|
      sizes = report[:by_tag].to_h { [_1[:value], browser.evaluate("bytes(#{_1[:bytes]})")] }
      assert_equal sizes.values, browser.texts("#tags td.meter").map { _1[/\S+ \S+/] }
      browser.follow("GET /show", within: "#tags")
      assert_match(/\A#{sizes["GET /show"]} is still alive under these filters/, browser.text("h1"))
    end
  end
end
