# frozen_string_literal: true

require "support/pages"
require "test_helper"

# A page's filters give the figures that the same flags give.
class HTMLFiltersTest < CorkscrewsTest
  include Pages

  PROGRAM = <<~RUBY
    require "erb"
    def render(depth) = depth.zero? ? ERB.new("<%= 1 %>" * 200).result : [1].each { render(depth - 1) }
    def serve(route) = Corkscrews.tag(route: route) { 60.times { render(3) && sleep(0.002) } }
    child = fork { serve("/c") }
    %w[a b].map { |name| Thread.new { (Thread.current.name = name) && serve("/\#{name}") } }.each(&:join)
    Process.wait(child)
  RUBY

  REQUESTS = <<~RUBY
    require "corkscrews"
    def row = sleep(0.004)
    def page(rows) = rows.times { row }
    app = Corkscrews::Rack.new(->(env) { page(env["rows"]) && [200, {}, []] })
    { "/a" => 5, "/b" => 3 }.map do |path, rows|
      env = { "REQUEST_METHOD" => "GET", "PATH_INFO" => path, "rows" => rows }
      Thread.new { 3.times { app.call(env.dup).last.then { _1.close if _1.respond_to?(:close) } } }
    end.each(&:join)
  RUBY

  def test_each_filter_and_measure_agrees_with_the_json_report
    pid = record("sample", PROGRAM, "--allocations", "50")[:threads].last[:pid].to_s
    showing("report", "profile.cork") do |browser|
      assert_same_figures browser
      { "#tag" => %w[route=/a --tag route=/a], "#thread" => %w[b --thread ^b$], "#process" => [pid, "--process", pid],
        "#state" => %w[Running --state running], "#weight" => %w[CPU --weight cpu] }.each do |list, (words, *flags)|
        browser.choose(list, words)
        assert_same_figures browser, *flags
        browser.back until browser.evaluate("location.hash").empty?
      end
      %w[#fold #idle].each { |button| browser.click(button) }
      assert_same_figures browser, "--fold", "--idle"
      browser.choose("#weight", "Objects")
      browser.reload
      assert_same_figures browser, "--fold", "--idle", "--weight", "allocations"
    end
  end

  def test_dragging_the_timeline_narrows_every_panel_and_back_undoes_it
    record("sample", PROGRAM)
    showing("report", "--idle", "--hide", "^Array", "profile.cork") do |browser|
      assert_equal "Narrowed by --hide ^Array", browser.text("#flags")
      browser.drag(".timeline canvas", 700, 400)
      from, to = %w[#from #to].map { |field| browser.value(field) }
      assert_equal ["from #{from} ✕", "to #{to} ✕"], browser.texts(".chip")
      assert_same_figures browser, "--idle", "--hide", "^Array", "--from", from, "--to", to
      browser.back
      assert_same_figures browser, "--idle", "--hide", "^Array"
      assert_keys_move_a_range browser
    end
  end

  def test_a_folded_trace_agrees_too
    record("trace", PROGRAM)
    showing("report", "--fold", "--group-by", "process", "profile.cork") do |browser|
      assert_same_figures browser, "--fold", "--group-by", "process"
      browser.click("#fold")
      assert_same_figures browser, "--group-by", "process"
    end
  end

  def test_a_trace_is_filtered_by_route_and_by_time
    record("trace", REQUESTS)
    assert_equal [3, 9], calls_in(json("profile.cork", "--tag", "route=GET /b")).values_at("Object#page", "Object#row")
    showing("report", "profile.cork") do |browser|
      browser.choose("#tag", "route=GET /b")
      assert_same_figures browser, "--tag", "route=GET /b"
      browser.back until browser.evaluate("location.hash").empty?
      browser.drag(".timeline canvas", 700, 400)
      from, to = browser.evaluate("timeRange().map(time => String(time / 1e9))")
      assert_same_figures browser, "--from", from, "--to", to
    end
  end

  private

  def assert_keys_move_a_range(browser)
    length = "(Number(state.to ?? timelineLanes().end / 1e9) - Number(state.from ?? timelineLanes().start / 1e9))"
    browser.focus(".timeline canvas")
    browser.press("+", "+")
    before = browser.evaluate(length)
    browser.press(*["ArrowLeft"] * 9)
    assert_in_delta before, browser.evaluate(length), 1e-4
    browser.evaluate("onkeydown = (event) => { window.wasTaken = event.defaultPrevented; return false }")
    browser.press("ArrowLeft", alt: true)
    assert_equal false, browser.evaluate("window.wasTaken")
  end

  def assert_same_figures(browser, *flags)
    report = json("profile.cork", *flags)
    shown = browser.evaluate("shaped().methods.map(m => [data.frames[m.frame][0], m.own, m.total, m.calls])")
    wanted = report[:methods].map { |method| method.values_at(:name, :self_ns, :total_ns, :calls).compact }
    assert_equal wanted.sort, shown.map { |row| row.first(wanted.first.size) }.sort, flags.join(" ")
    share = format("%.1f%%", 100.0 * report[:methods].first[:self_ns] / report[:total_ns])
    assert_includes browser.text("#methods td"), share
    return unless report[:lines]

    assert_equal report[:lines].map { |line| line.values_at(:line, :self_ns, :total_ns) }.sort,
                 browser.evaluate("lineCosts('app.rb').map(l => [l.number, l.own, l.total])").sort
  end
end
