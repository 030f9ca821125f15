# frozen_string_literal: true

# Time every format on a million samples over 20,000 methods, and on a tenth of that

require_relative "../test/support/browser"
require_relative "support/harness"
require_relative "support/synthetic_recording"

PAINTED = "new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))"

# Until the headline, the flame graph and the table have been painted, and until the timeline and the source have too.
def page_seconds(file)
  note = "requestAnimationFrame(() => setTimeout(() => (window.usable = performance.now())));"
  File.binwrite("#{file}.html", File.binread(file).sub(/^showPage\(\);$/) { |call| note + call })
  Browser.open do |browser|
    whole = Harness.seconds { [browser.visit("file://#{file}.html"), 2.times { browser.evaluate(PAINTED) }] }
    [browser.evaluate("window.usable") / 1000, whole]
  end
end

Dir.mktmpdir do |folder|
  [[100_000, 2000], [1_000_000, 20_000]].each do |samples, methods|
    file = File.join(folder, "#{samples}.cork")
    SyntheticRecording.new(samples, methods).save(file)
    puts "#{samples} samples over #{methods} methods"
    %w[text json callgrind firefox speedscope pprof folded html].select { Harness.chosen?(_1) }.each do |format|
      seconds, megabytes = Array.new(3) { Harness.report_cost(file, format, "#{folder}/out.html") }.sort[1]
      puts format("  %-10s %5.2f s %4.0f MB, writes %5.1f MB", format, seconds, megabytes,
                  File.size("#{folder}/out.html") / 1e6)
    end
    next unless Harness.chosen?("html")

    usable, whole = Array.new(3) { page_seconds("#{folder}/out.html") }.transpose.map { Harness.median(_1) }
    Harness.target("  the page is whole after #{whole.round(2)} s, and usable after", usable, ..1)
  end
end
