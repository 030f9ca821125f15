# frozen_string_literal: true

# A child forked while another thread is inside a finalizer runs no finalizer at exit, and still ends well.
# calls: App#work 6

class App
  def work = Array.new(100_000) { |number| number.to_s.upcase }
end

inside = Queue.new
finalizer = proc { inside.closed? || (inside.close && sleep(0.3)) }
def litter(finalizer) = 100.times { ObjectSpace.define_finalizer(Object.new, finalizer) }

# Ruby 3.3 itself aborts in such a child.
thread = Thread.new { RUBY_VERSION.start_with?("3.3") ? inside.close : litter(finalizer) && GC.start }
inside.pop
children = Array.new(6) { fork { App.const_set(:KEPT, App.new.work) } }
p(children.map { |pid| Process.wait2(pid).last.success? })
thread.join
