# frozen_string_literal: true

require "support/pages"
require "test_helper"

# The pages of a causal recording, and of its plan. The programs mostly sleep, so that a busy machine gets verdicts too.
class HTMLCausalTest < CorkscrewsTest
  include Pages

  LONG_QUERY = "SELECT #{(1..20).map { "tags.column_#{_1}" }.join(", ")} FROM tags WHERE tags.id = ?".freeze
  ROUTES = <<~RUBY.freeze
    require_relative "serving"
    def lookup = sleep(0.004)
    def tags = 6.times { query("#{LONG_QUERY}") }
    def index = [lookup, tags]
    def show = lookup
    def serve(path) = path == "/index" ? index : show
    Array.new(2) { Thread.new { 90.times { [get("/index"), get("/show")] } } }.each(&:join)
  RUBY
  NESTED = <<~RUBY
    def read = sleep(0.3)
    def write = sleep(0.2)
    def export
      read
      write
    end
    export
    sleep 0.3
  RUBY
  SUITE = <<~RUBY
    require "minitest/autorun"
    require_relative "settings"
    class ExportTest < Minitest::Test
      def test_archive = sleep(0.3)
      def test_row = sleep(0.01)
    end
  RUBY

  def test_a_box_opens_on_its_parts_and_cards_and_rows_follow
    record("run", NESTED, "--replay-only")
    flags = %w[--method Object#export --wait app.rb:1 --wait app.rb:2 --speedup 50]
    showing("report", *flags, "profile.cork") do |browser|
      browser.click(".flame canvas", down: 50)
      assert_match(/\AZoomed. Object#export/, browser.text("#flame-status"))
      assert_match(/run time, from [\d.]+ m?s to [\d.]+ m?s.*From Object#export/, browser.text(".change.chosen"))
      browser.click(".flame canvas", down: 70)
      %w[.change.chosen tr.chosen].each { assert_match(/the sleep at app.rb:1/, browser.text(_1)) }
      browser.follow("app.rb:2", within: "#targets")
      assert_match(/def write/, browser.text(".change.chosen .hot"))
      browser.follow("Its callers")
      assert_equal "Where the time goes", browser.text("nav [aria-current]")
      assert_equal json("profile.cork", "--sort", "self")[:total_ns], browser.evaluate("shaped().whole")
    end
  end

  def test_panels_follow_the_route_and_a_plan_has_the_columns_of_its_text
    write("serving.rb", "require 'corkscrews'\n#{Programs::SERVING}")
    report = record("run", ROUTES, "--replay-only")
    showing("report", "profile.cork") do |browser|
      assert_fixes_lead report, browser if report[:fixes].any?
      { "show" => 0, "index" => report[:repeated_queries].size }.each do |route, repeats|
        browser.choose("#point", browser.texts("#point option").grep(/#{route}/).first)
        assert_equal repeats, browser.texts("#repeated .item").size
        assert_match(%r{A request of GET /#{route} queues}, browser.text("#gvl"))
        callers = browser.evaluate("shownPoint().targets.find(t => t.result.line === 2).callers")
        assert_includes callers, "Object##{route}"
      end
      show("report", "profile.cork", address: "#point=length&zoom=1.2") { refute_empty browser.text("h1") }
      assert_plan browser
    end
  end

  def test_a_curve_reaches_the_gain_of_the_text
    record("run", "100.times { sleep 0.004; Corkscrews.progress }", "--replay-only")
    flags = %w[--wait app.rb:1 --speedup 50,97]
    gain = json("profile.cork", *flags).dig(:points, 0, :targets, 0, :curve, -1, :gain)
    showing("report", *flags, "profile.cork", width: 390) do |browser|
      browser.choose("#point", "Throughput")
      assert_equal (100 * gain / (100 - gain)).round, browser.texts(".change circle title").last.to_i
      assert_operator browser.value(".change svg text", "getBoundingClientRect().height"), :>=, 11
    end
  end

  def test_a_suite_and_its_boot_have_the_figures_of_the_json_report
    write("settings.rb", "sleep 0.5")
    report = record("run", SUITE)
    showing("report", "profile.cork") do |browser|
      browser.follow("Suite")
      slowest = shown(report.dig(:suite, :tests, 0, :time_ns))
      assert_match(/\A#{slowest}.*test_archive app.rb:4/, browser.text("#tests tbody tr"))
      browser.follow("Boot")
      loading = report[:boot].values_at(:searching_ns, :compiling_ns, :running_ns).sum
      assert_equal "Loading code took #{shown(loading)}.", browser.text("h1")
      show("report", "--view", "boot", "profile.cork") { assert_match(/settings.rb/, browser.text("#loaded")) }
      show("plan", "--workers", "1,2", "profile.cork") { assert_match(/Whole run.*2 proc/, browser.text("#settings")) }
    end
  end

  private

  def assert_fixes_lead(report, browser)
    assert_match(/\ABatch the reads of tags/, browser.text("h1"))
    assert_equal report[:fixes].size, browser.texts(".fix").size
    assert_includes browser.text(".fix"), report[:fixes].first[:reason]
    assert_match(/#{Regexp.escape(LONG_QUERY)}.*def query/, browser.text("#repeated"))
  end

  def assert_plan(browser)
    grid = %w[--threads 1,2 --workers 1,2 profile.cork]
    rows = JSON.parse(succeed(*COMMAND, "plan", "-f", "json", *grid).out)["settings"]
    show("plan", *grid) do
      assert_equal %w[0 1 2], browser.texts(".card:first-child svg text[text-anchor=middle]").first(3)
      assert_equal ["Setting", "A second", "p50", "p99", "GVL busy", "Memory"], browser.texts("#settings th")
      assert_equal rows.map { shown(_1["p99_ns"]) }, browser.texts("#settings td:nth-child(4)")
    end
    show("plan", "--rate", "100000", *grid) { assert_match(/No setting can serve 100000/, browser.text("main")) }
  end
end
