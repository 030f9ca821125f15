# frozen_string_literal: true

require "support/pages"
require "test_helper"

# The HTML reports, in a real browser.
class HTMLTest < CorkscrewsTest
  include Pages

  def test_the_flame_graph_zooms_and_inverts_and_the_other_panels_follow
    record("trace", Programs::ORDINARY)
    showing("report", "profile.cork") do |browser|
      browser.click(".flame canvas", down: 50)
      browser.reload
      assert_match(/\AZoomed. Object#nap/, browser.text("#flame-status"))
      assert_match(/Called by.*Object#top/, browser.text("#details"))
      assert_match(/def nap/, browser.text("#source .selected"))
      browser.click("#details button")
      assert_match(/def top/, browser.text("#source .selected"))
      browser.focus(".flame canvas")
      browser.press("Escape", "ArrowDown")
      assert_match(/\AObject#top/, browser.text("#flame-status"))
      browser.click("#invert")
      browser.click(".flame canvas", down: 30)
      assert_match(/\AZoomed. Object#nap/, browser.text("#flame-status"))
    end
  end

  def test_the_table_sorts_and_follows_the_search_in_a_narrow_window
    record("trace", Programs::ORDINARY)
    showing("report", "profile.cork", width: 390) do |browser|
      browser.focus("#methods th:nth-child(3) button")
      browser.press("Enter")
      assert_match(/\AObject#fib/, browser.text("#methods td.text"))
      assert_operator browser.value("#methods td.text", "clientWidth"), :>, 300
      assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
      browser.focus("input[type=search]")
      browser.press(*"CHURN".chars)
      assert_match(/\A1 found, with \d+.\d% of the whole/, browser.text("#found"))
      assert_equal 1, browser.texts("#methods tbody tr").size
    end
  end

  def test_a_causal_page_opens_on_the_answer_and_back_keeps_its_panels_together
    record("run", "#{Programs::PROGRESSING}Corkscrews.progress(:rare)", "--speedup", "50")
    showing("report", "profile.cork") do |browser|
      before = [browser.text("h1"), browser.value("#point")]
      assert_match(/app.rb:3 taking 50% less time would give .*[+-]\d+%/, before.first)
      assert_match(/95% interval/, browser.text(".change"))
      browser.click(".flame canvas", down: 30)
      assert_match(/\AZoomed/, browser.text("#flame-status"))
      browser.choose("#point", browser.texts("#point option").grep(/rare/).first)
      assert_match(/\ACan't tell/, browser.text("h1"))
      browser.back while browser.evaluate("location.hash").include?("point=")
      assert_equal before, [browser.text("h1"), browser.value("#point")]
    end
  end

  def test_a_faster_throughput_reads_as_a_gain_and_a_lone_point_is_no_change
    { "old.cork" => "0.01", "new.cork" => "0.005; Corkscrews.progress(:extra)" }.each do |file, rest|
      record("run", "50.times { sleep #{rest}; Corkscrews.progress }", "--replay-only")
      File.rename(path("profile.cork"), path(file))
    end
    assert_match(%r{/s \(\+\d+.\d%\).*Only the new recording has}m, corkscrews("diff", "old.cork", "new.cork").out)
    showing("diff", "old.cork", "new.cork") { |browser| assert_match(/\A\+\d+.\d%/, browser.text("h1 .good")) }
  end

  def test_diff_gc_and_memory_pages
    record("sample", Programs::ORDINARY)
    showing("diff", "profile.cork", "profile.cork") do |browser|
      assert_match(/With callees.*Object#nap app.rb/, browser.text("#changes"))
    end
    collections = record("gc", Programs::ORDINARY)[:collections].size
    showing("report", "--limit", "1", "profile.cork") do |browser|
      assert_match(/% of the \S+ m?s that the process was recorded for/, browser.text("h1"))
      assert_match(/Longest unbroken stop, in process \d+.*Heap size.*Lines that allocate/m, browser.text("main"))
      assert_equal [1, collections], ["#collections tbody tr", "svg line.line"].map { browser.texts(_1).size }
    end
    record("memory", Programs::LEAKING)
    showing("report", "profile.cork") do |browser|
      assert_match(/\Aapp.rb:4 keeps.*Resident.*What stays.*MB.*String at app.rb:4/m, browser.text("main"))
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
    [["trace", Programs::DEEP], *%w[trace run gc sample memory].product([""])].each do |mode, source|
      record(mode, source)
      showing("report", "profile.cork") { |browser| refute_empty browser.text("h1") }
    end
  end
end
