# frozen_string_literal: true

# Trap handlers can call methods and fork, and an IO can be closed under the thread that reads it.
# calls: App#work 40

class App
  def work = ("ruby" * 100_000).sum
end

done = Queue.new
trap("USR1") { done << (App.new.work && Process.wait2(fork { exit!(2) }).last.exitstatus) }
results = Array.new(20) do
  reader, writer = IO.pipe
  thread = Thread.new do
    reader.read(1)
  rescue IOError
    App.new.work && :closed
  end
  Thread.pass until thread.stop?
  reader.close
  [thread.value, Process.kill("USR1", Process.pid), done.pop].tap { writer.close }
end
p results.uniq
