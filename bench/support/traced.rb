# frozen_string_literal: true

# Prints the nanoseconds that one tool adds to each Ruby call of one workload.

require_relative "harness"
require_relative "library_work"

tool, name, folder, peer = ARGV
require({ "empty hook" => "empty_hook", ".cork" => "corkscrews", ".tch" => "corkscrews" }.fetch(tool, peer))

def fib(number) = number < 2 ? number : fib(number - 1) + fib(number - 2)

work = name == "fib" ? -> { fib(32) } : -> { 60.times { LibraryWork.public_send(name) } }
file = File.join(folder, "bench")
tch = ->(&block) { Tacho::Profile.new.tap { |profile| profile.start(file, "", :wall) }.tap(&block).stop }
tracing = {
  "empty hook" => ->(&block) { with_empty_hook(&block) }, ".tch" => tch, "Tacho gem" => tch,
  ".cork" => ->(&block) { Corkscrews.trace(output: file, &block) },
  "ruby-prof" => ->(&block) { RubyProf::Profile.profile(&block) }
}.fetch(tool)

# The quickest of a few, since noise only ever adds time.
plain = Array.new(3) { Harness.seconds(&work) }.min
traced = Array.new(tool.start_with?(".", "empty") ? 3 : 1) do
  File.delete(file) if File.file?(file)
  Harness.seconds { tracing.call { work.call } }
end.min
calls = 7_049_155 if name == "fib"
calls ||= 0.then { |count| TracePoint.new(:call) { count += 1 }.enable(&work) && count }
puts 1e9 * (traced - plain) / calls
