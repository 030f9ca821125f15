# frozen_string_literal: true

require_relative "browser"
require_relative "programs"

# For tests of the HTML reports.
module Pages
  def setup
    super
    need Browser::PROGRAM
  end

  private

  def showing(command, *arguments, width: 1280, &)
    Browser.open do |browser|
      @browser = browser
      show(command, *arguments, width: width, &)
    end
  end

  # Another page, in the browser that is open.
  def show(command, *arguments, width: 1280, address: "")
    file = path("page-#{@pages = @pages.to_i + 1}.html")
    succeed(*CorkscrewsTest::COMMAND, command, "--html", file, *arguments)
    @browser.visit("file://#{file}#{address}", theme: "dark", width: width)
    assert_equal "dark", @browser.evaluate("document.documentElement.dataset.theme")
    yield @browser
    assert_sound @browser
    assert_empty @browser.requests.to_a.grep_v(%r{\Adata:|\Afile://#{@folder}/page-})
  end

  def assert_sound(browser)
    assert_empty browser.errors
    refute_match(/\[object |undefined|NaN/, browser.text("main"))
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), "the page is too wide"
  end

  # A time as the page words it.
  def shown(time) = @browser.evaluate("duration(#{time})")
end
