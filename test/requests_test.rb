# frozen_string_literal: true

require "support/pages"
require "test_helper"

# Single requests, in reports and in the page.
class RequestsTest < CorkscrewsTest
  include Pages

  # The eighth request is the slow one. It says how long each of its waits took, which a busy machine lengthens.
  PROGRAM = <<~'RUBY'
    require_relative "serving"
    def rates = sleep(0.06)
    def taxes = sleep(0.2)
    def timed = Time.now.then { |began| yield && puts(((Time.now - began) * 1e9).round) }
    def slowly = [timed { rates }, 6.times { query("SELECT * FROM tags WHERE id = #{_1}") }, GC.start, timed { taxes }]
    def serve(path) = ($count += 1) == 8 ? slowly : sleep(0.002)
    $count = 0
    12.times { get("/index") }
  RUBY

  def setup
    super
    write("serving.rb", "require 'corkscrews'\n#{Programs::SERVING}")
  end

  def test_the_slowest_is_listed_and_its_waterfall_has_the_planted_times
    [%w[sample], %w[run --replay-only]].each do |mode, *flags|
      report = record(mode, PROGRAM, *flags)
      assert_equal [8, "GET /index", 6], report[:slowest_requests].first.values_at(:id, :name, :queries)
      assert_equal ["waiting for a sleep", 3], report.dig(:slow_routes, 0, :differences, 0).values_at(:name, :line)
      alone = json("profile.cork", "--request", "8")
      assert_waterfall alone[:request]
      assert_in_epsilon alone[:request][:duration_ns], alone[:total_ns], 0.25
      assert_equal [7, 6], [alone.dig(:request, :previous, :id), alone.dig(:request, :repeated_queries, 0, :count)]
    end
    text = report("--request", "8", "profile.cork")
    assert_match(/request 8.*Repeated queries.*Waterfall.*Wait: a sleep +app.rb:2/m, text)
    unknown = corkscrews("report", "--request", "13", "profile.cork")
    assert_equal 2, unknown.ending
    assert_equal "corkscrews: no request has the id 13: the 12 here go from 1 to 12\n", unknown.err
  end

  # One that began late would lose a wait that it starts with.
  def test_a_request_begins_exactly_when_it_did
    record("run", <<~RUBY, "--replay-only")
      native = Corkscrews::Native
      began = native.begin_unit("requests")
      rendering = native.begin_template
      sleep 0.01
      native.end_template("page.erb", rendering)
      native.finish_unit("requests", "GET /", began, false, nil)
      print rendering - began
    RUBY
    offset = Integer(@run.out)
    rows = json("profile.cork", "--request", "1")[:request][:waterfall]
    assert_equal [%w[template wait], offset], [rows.first(2).map { _1[:kind] }, rows.first[:start_ns]]
  end

  def test_a_recording_that_stays_on_keeps_the_slowest_in_full
    @run = succeed(*COMMAND, "sample", "-q", "--every", "60", "-o", "periods", "--", RUBY, write("app.rb", PROGRAM))
    id = json("periods")[:slowest_requests].first[:id]
    assert_waterfall json("periods", "--request", id.to_s)[:request]
  end

  def test_a_page_opens_the_slowest_with_the_figures_of_its_own_report
    report = record("sample", PROGRAM)
    alone = json("profile.cork", "--request", "8")
    showing("report", "--focus", "app.rb", "profile.cork") do |browser|
      browser.follow("Requests")
      means = report[:per_request].first.values_at(:time_ns, :gvl_ns, :cpu_ns, :gc_ns).map { shown(_1) }
      assert_equal ["12", *means], browser.texts("#units td").first(5)
      browser.follow("GET /index", within: "#slowest")
      browser.reload
      assert_shows alone, browser
      browser.back
      assert_match(/\AThe slowest request/, browser.text("h1"))
      show("report", "--request", "8", "profile.cork", width: 390) { assert_shows alone, browser }
    end
  end

  private

  def assert_waterfall(request)
    rows = request[:waterfall].select { _1[:kind] == "query" || (_1[:kind] == "wait" && [2, 3].include?(_1[:line])) }
    assert_equal [2, *["query"] * 6, 3], rows.map { _1[:kind] == "wait" ? _1[:line] : _1[:kind] }
    rows.values_at(0, -1).zip([6e7, 2e8], @run.out.split.map(&:to_i)) do |row, planted, measured|
      assert_includes (0.99 * planted)..measured, row[:duration_ns]
    end
    assert_operator request[:totals].find { _1[:kind] == "collection" }[:time_ns], :>, 0
    assert_operator request[:totals].sum { _1[:time_ns] }, :<=, request[:duration_ns]
  end

  def assert_shows(report, browser)
    assert_equal report[:request][:waterfall].map { shown(_1[:duration_ns]) }, browser.texts("#waterfall .time")
    assert_match(/6 times.*SELECT \* FROM tags WHERE id = \?/, browser.text("#repeated"))
    assert_equal method_in(report, "Kernel#sleep")[:self_ns], browser.evaluate("shaped().methods[0].own")
    browser.choose("#step", "Query")
    browser.click("#waterfall summary")
    assert_equal 6, browser.texts("#waterfall summary").size
    assert_match(/def query/, browser.text("#waterfall [open] .hot"))
    browser.back
  end
end
