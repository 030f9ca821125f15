# frozen_string_literal: true

require "support/browser"
require "support/programs"
require "test_helper"

# The HTML reports, in a real browser.
class HTMLTest < CorkscrewsTest
  def setup
    super
    need "chromium"
  end

  def test_the_flame_graph_zooms_and_inverts
    record("trace", Programs::ORDINARY)
    showing("report", "profile.cork") do |browser|
      browser.click(".flame canvas", down: 50)
      assert_match(/\AZoomed. Object#nap/, browser.text("#flame-status"))
      assert_match(/Called by.*Object#top/, browser.text("#details"))
      browser.press("Escape", "ArrowDown")
      assert_match(/\AObject#top/, browser.text("#flame-status"))

      browser.click("button[aria-pressed]")
      browser.click(".flame canvas", down: 30)
      assert_match(/\AZoomed. Object#nap/, browser.text("#flame-status"))
    end
  end

  def test_the_table_sorts_and_follows_the_search
    record("trace", Programs::ORDINARY)
    showing("report", "profile.cork") do |browser|
      browser.click("#methods th:nth-child(3) button")
      assert_match(/\AObject#fib/, browser.text("#methods td.text"))

      browser.focus("input[type=search]")
      browser.type("CHURN")
      assert_match(/\d% matched/, browser.text("#found"))
      assert_equal 1, browser.evaluate("document.querySelectorAll('#methods tbody tr').length")
    end
  end

  def test_a_causal_page_leads_with_the_answer_and_switches_points
    record("run", Programs::PROGRESSING, "--speedup", "50")
    showing("report", "profile.cork") do |browser|
      assert_match(%r{app.rb:3 would give \+\d+% visits/s}, browser.text("h1"))
      assert browser.evaluate("document.querySelector('.change polygon.band') !== null")
      browser.evaluate("(e => (e.value = 1, e.dispatchEvent(new Event('change'))))(document.querySelector('select'))")
      assert_match(/-\d+% latency/, browser.text("h1"))
    end
  end

  def test_sample_gc_and_diff_pages
    record("sample", Programs::ORDINARY)
    showing("report", "profile.cork") { |browser| assert_match(/Threads.*Source.*def nap/m, browser.text("main")) }
    showing("diff", "profile.cork", "profile.cork") { |browser| assert_match(/\+0.0%/, browser.text("h1")) }
    record("gc", Programs::ORDINARY)
    showing("report", "profile.cork") do |browser|
      assert_match(/Heap size.*Lines that allocate/m, browser.text("main"))
    end
  end

  def test_hostile_names_stay_text
    record("trace", Programs::HOSTILE)
    showing("report", "profile.cork") do |browser|
      assert_includes browser.text("#methods"), Programs::HOSTILE_NAMES.first
      assert_equal 0, browser.evaluate("document.images.length")
    end
  end

  def test_deep_and_empty_recordings_show
    [["trace", Programs::DEEP], ["trace", ""], ["run", ""], ["gc", ""]].each do |mode, source|
      record(mode, source)
      showing("report", "profile.cork") { |browser| refute_empty browser.text("h1") }
    end
  end

  private

  def showing(command, *files)
    succeed(*COMMAND, command, "--html", "page.html", *files)
    url = "file://#{path("page.html")}"
    Browser.open do |browser|
      browser.visit(url, theme: "dark")
      yield browser
      assert_equal "dark", browser.evaluate("document.documentElement.dataset.theme")
      assert_equal [[], [url]], [browser.errors, browser.requests.grep_v(/\Adata:/)]
    end
  end
end
