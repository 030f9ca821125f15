# frozen_string_literal: true

require "net/http"
require "support/development_app"
require "support/pages"
require "test_helper"

# `corkscrews watch`, and the pages that it serves.
class WatchTest < CorkscrewsTest
  include Pages

  WAITING = <<~RUBY.freeze
    require "corkscrews"
    #{Programs::SERVING}
    def serve(path) = sleep(0.01)
    get("/index")
    sleep 0.02 until File.exist?("done")
    exit 7
  RUBY

  def test_only_its_link_is_served_and_it_ends_with_the_program_and_leaves_a_recording
    link = nil
    result = watching(*COMMAND, "watch", "--", RUBY, write("app.rb", WAITING)) do
      link = URI(logged(%r{listed at (http://127\.0\.0\.1:\d+/\h{32}/)}))
      assert_equal(["GET /index"], await("the request") { listed(link) }.map { _1["name"] })
      assert_equal %w[200 200 404 404], ["", "1", "2", "nothing"].map { get(link, _1).code }
      assert_refusals link
      second = corkscrews("watch", "--port", link.port, "--", RUBY)
      assert_match(/port #{link.port}: Address already in use/, second.err)
      write("done", "")
    end
    assert_equal 7, result.ending
    assert_match(%r{Slowest requests.*GET /index.*Saved.* --view requests }m, File.read(path("output")))
    assert_raises(Errno::ECONNREFUSED) { get(link) }
    assert_equal "GET /index", json("profile.cork", "--request", "1").dig(:request, :name)
  end

  def test_one_request_of_rails_in_development_names_an_n_plus_one
    DevelopmentApp::FILES.each { |name, text| write(name, text) }
    watching(File.join(ROOT, "bin/with-servers"), "corkscrews", "watch", "--", *DevelopmentApp::SERVER) do
      app = URI(logged(%r{Listening on (http://127\.0\.0\.1:\d+)}))
      Browser.open do |browser|
        browser.visit(logged(%r{listed at (http://127\.0\.0\.1:\d+/\h{32}/)}))
        assert_names_the_n_plus_one app, browser
        assert_shows_it_fixed app, browser
        2.times { get(app, "/books/1") }
        open_newest(4, browser)
        assert_sound browser
      end
      # Puma 6 can hang as it stops gracefully.
      Process.kill("KILL", logged(/PID: (\d+)/).to_i)
    end
    assert_planted_times json("profile.cork", "--request", "4")[:request]
    counts = File.read(path("log/development.log")).scan(/\((\d+) quer/).flatten.map(&:to_i)
    assert_equal counts, json[:slowest_requests].sort_by { _1[:id] }.map { _1[:queries] }
  end

  private

  def watching(*command, &)
    execute("sh", "-c", 'exec "$@" > output 2>&1', "sh", *command, env: { "RAILS_ENV" => "development" }, &)
  end

  # The first run unpacks Rails, and builds for its Ruby.
  def logged(pattern)
    await(pattern.source, 900) { File.exist?(path("output")) && File.read(path("output"))[pattern, 1] }
  end

  def get(url, path = "", headers = {})
    Net::HTTP.start(url.host, url.port, nil) { |http| http.get(url.merge(path).path, headers) }
  end

  def listed(link) = JSON.parse(get(link, "after-0").body).then { _1 unless _1.empty? }

  def assert_refusals(link)
    refused = [get(link, "/"), get(link, "/#{"0" * 32}/1"), get(link, "", "Host" => "other:#{link.port}")]
    assert_equal [["403", "Use the link that corkscrews watch printed.\n"]], refused.map { [_1.code, _1.body] }.uniq
    TCPSocket.open(link.host, link.port) { |socket| socket.write("\xFF\r\n\r\n") && assert_match(/ 403 /, socket.read) }
  end

  def open_newest(id, browser)
    await("request #{id} in the list") { browser.texts("#live td").first == id.to_s }
    browser.visit(browser.value("#live a", "href"))
  end

  def assert_names_the_n_plus_one(app, browser)
    assert_equal 12, get(app, "/books").body.scan("B, by A").size
    open_newest(1, browser)
    assert_match(/\Abooks#index .* more in loading code, with 13 queries/, browser.text("h1"))
    assert_match(/\A1. Batch the loads of Book#author: saves \d/, browser.text("#fixes h3"))
    assert_match(/book.author.name/, browser.text("#fixes .hot"))
    # Rows of loading can push the last query out of the first that are drawn.
    browser.choose("#step", "Query")
    assert_equal 12, browser.texts("#waterfall b").size
    assert_sound browser
    browser.visit(browser.value("nav a", "href"))
  end

  def assert_shows_it_fixed(app, browser)
    write("app/controllers/books_controller.rb", DevelopmentApp::CONTROLLER.sub("Book.", "Book.preload(:author)."))
    get(app, "/books")
    open_newest(2, browser)
    assert_match(/The one before \(1\).*Query2× .*13× /, browser.text("#totals"))
    assert_empty browser.texts("#repeated")
    assert_match(/preload/, browser.evaluate("data.sources['app/controllers/books_controller.rb'][3]"))
    browser.visit(browser.value("nav a", "href"))
  end

  # None is shorter than planted, and they do not overlap, so each is too long by no more than the request is.
  def assert_planted_times(request)
    rows = request[:waterfall].select { _1[:name].match?(/\Aa sleep\z|nap|show.html/) }
    assert_equal [["wait", 0, 8], ["template", 0, nil], ["wait", 1, 1], ["query", 1, 2]],
                 rows.map { _1.values_at(:kind, :depth, :line) }.first(4)
    spare = request[:duration_ns] - 9e7
    rows.zip([2e7, 7e7, 3e7, 4e7]).first(4).each do |row, planted|
      assert_includes (0.99 * planted)..(planted + spare), row[:duration_ns]
    end
  end
end
