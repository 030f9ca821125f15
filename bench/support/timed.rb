# frozen_string_literal: true

# Holds the main thread to the first core, waits until START, and at exit writes its CPU time since to $TMPDIR/cpu.
if (start = ENV.delete("START"))
  system("taskset", "-cp", "0", Process.pid.to_s, out: File::NULL, exception: true)
  sleep [Float(start) - Time.now.to_f, 0].max
  before = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
  file = File.join(ENV.fetch("TMPDIR"), "cpu")
  at_exit { File.write(file, Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - before) }
end
