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

  def showing(command, *arguments, width: 1280)
    succeed(*CorkscrewsTest::COMMAND, command, "--html", "page.html", *arguments)
    url = "file://#{path("page.html")}"
    Browser.open do |browser|
      browser.visit(url, theme: "dark", width: width)
      yield browser
      assert_equal "dark", browser.evaluate("document.documentElement.dataset.theme")
      assert_empty browser.errors
      refute_match(/\[object |undefined|NaN/, browser.text("main"))
      assert_empty browser.requests.to_a.grep_v(/\Adata:|\A#{url}/)
    end
  end
end
