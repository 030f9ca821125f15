# frozen_string_literal: true

# Joins the recording of the command that started this Ruby, which may be of any version.
series, request = ENV.fetch("CORKSCREWS_SESSION", "").b.split(":", 2)
if request && RUBY_ENGINE == "ruby" && RUBY_VERSION.start_with?("#{series}.")
  begin
    # The extension's own clock.
    clock = RUBY_PLATFORM.include?("darwin") ? Process::CLOCK_UPTIME_RAW : Process::CLOCK_MONOTONIC
    began = Process.clock_gettime(clock, :nanosecond)
    require_relative "../corkscrews"
    Corkscrews::Host.attach(request, began:)
  rescue LoadError, StandardError => e
    warn "corkscrews: process #{Process.pid} runs unprofiled: #{e.message}"
  end
elsif request
  warn "corkscrews: process #{Process.pid} runs unprofiled: it is #{RUBY_ENGINE} #{RUBY_VERSION}, " \
       "and this Corkscrews is built for Ruby #{series}"
end
