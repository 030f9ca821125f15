# frozen_string_literal: true

# Threads that are killed, raise, or still run at exit end as usual, and late hooks still fork and work.
# calls: App#work 60

class App
  def work = ("ruby" * 100_000).sum
end

Thread.report_on_exception = false
Thread.new { loop { Thread.pass } }
20.times do
  Thread.new { App.new.work && raise("lost") }.then { |thread| Thread.pass while thread.alive? }
  Thread.new { sleep }.kill.join
end
at_exit do
  20.times { App.new.work }
  puts Process.wait2(fork { 20.times { App.new.work } && exit!(4) }).last.exitstatus
end
exit 6
