# frozen_string_literal: true

# The real gain of each planted fix. The application never waits, so CPU time sets its throughput.
module Gains
  ACTIONS = { batch: "books", memoize: "prices", cache: "shelves", partial: "shelves", drop_preload: "reviews",
              index: "loans" }.freeze
  WARM_UP = 100
  # For each: its action, its fixes, its CPU time, and the process's so far.
  @requests = []

  class << self
    # Yields the fixes to make.
    def measure(action)
      return yield [] unless ENV["MEASURE"]

      fixed = ACTIONS.keys.select { rand < 0.5 }
      before = cpu(Process::CLOCK_THREAD_CPUTIME_ID)
      yield fixed
      time = cpu(Process::CLOCK_THREAD_CPUTIME_ID) - before
      @requests << [action, fixed, time, cpu(Process::CLOCK_PROCESS_CPUTIME_ID)]
    end

    def report
      requests = @requests.drop(WARM_UP)
      savings = ACTIONS.to_h { |fix, action| [fix, saving(fix, requests.select { _1.first == action })] }
      unfixed = requests.last.last - requests.first.last + (savings.values.sum / 2)
      savings.each { |fix, seconds| puts "#{fix}: real gain #{100 * seconds / unfixed}" }
    end

    private

    def cpu(clock) = Process.clock_gettime(clock)

    # Were it made in all of these requests.
    def saving(fix, requests)
      with, without = requests.partition { _1[1].include?(fix) }.map { |some| some.sum { _1[2] } / some.size }
      requests.size * (without - with)
    end
  end

  at_exit { report if ENV["MEASURE"] }
end
