# frozen_string_literal: true

# Other tools' hooks see what they would see alone.
# calls: App#work 300

require "objspace"

class App
  def work = ("ruby" * 100_000).sum
end

calls = 0
GC::Profiler.enable
TracePoint.new(:call) { |event| calls += 1 if event.method_id == :work }.enable { 100.times { App.new.work } }
ObjectSpace.trace_object_allocations do
  100.times { App.new.work }
  puts ObjectSpace.allocation_sourceline(Object.new)
end
set_trace_func(proc {})
100.times { App.new.work }
set_trace_func(nil)
GC.stress = true
3.times { App.new.to_s }
GC.stress = false
puts calls, GC::Profiler.total_time.positive?
