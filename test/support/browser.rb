# frozen_string_literal: true

require "json"
require "tmpdir"
require_relative "browser/chromium"
require_relative "browser/firefox"

# A headless browser, used as a person would. BROWSER=firefox-esr picks that one.
module Browser
  PROGRAM = ENV.fetch("BROWSER", "")[/firefox.*/] || "chromium"

  def self.open
    Dir.mktmpdir("browser") do |folder|
      browser = (PROGRAM == "chromium" ? Chromium : Firefox).new(folder).extend(self)
      yield browser
    ensure
      browser&.quit
    end
  end

  def text(selector) = evaluate("#{find(selector)}.textContent")

  def texts(selector) = evaluate("[...document.querySelectorAll(#{selector.to_json})].map(e => e.textContent)")

  def value(selector, property = "value") = evaluate("#{find(selector)}.#{property}")

  def focus(selector) = evaluate("#{find(selector)}.focus()")

  def click(selector, right: 8, down: 8) = drag(selector, right, right, down: down)

  def drag(selector, from, to, down: 8)
    evaluate("#{find(selector)}.scrollIntoView({block: 'center'})")
    box = value(selector, "getBoundingClientRect().toJSON()")
    stroke(*[from, to].map { |right| (box["x"] + right).round }, (box["y"] + down).round)
  end

  # A closed list picks by the first letters typed. Firefox adds them to those of the last second.
  def choose(selector, words)
    sleep 1.1 if is_a?(Firefox)
    focus(selector)
    press(*words.chars)
    evaluate("#{find(selector)}.blur()")
  end

  # Clicks the link or button with these words, and waits for the page to follow.
  def follow(words, within: "main")
    evaluate(<<~JS)
      [...#{find(within)}.querySelectorAll("a, button")].find(e => e.textContent.includes(#{words.to_json})).classList.add("followed")
    JS
    click(".followed", right: 3)
    evaluate("new Promise(done => (#{find(".followed")}?.classList.remove('followed'), setTimeout(done, 30)))")
  end

  def back = evaluate("new Promise(done => (addEventListener('popstate', () => done(1)), history.back()))")

  private

  def find(selector) = "document.querySelector(#{selector.to_json})"
end
