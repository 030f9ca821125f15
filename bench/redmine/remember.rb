# frozen_string_literal: true

# An initializer (INIT) that really makes fixes, in a random half of the requests, and prints their gain at exit.
# METHODS is like "memoize:Wiki#find_page cache:Issue.visible_condition". During the warm-up, each remembered
# result is checked against a fresh one. It needs WORKERS=0.
module Remember
  SHARED = Concurrent::Map.new
  # For each request: its route, whether it was fixed, and its CPU time.
  REQUESTS = Queue.new
  @changed = Set.new

  class << self
    def wrap(kind, name)
      owner, mark, method = name.rpartition(/[#.]/)
      (mark == "." ? owner.constantize.singleton_class : owner.constantize).prepend(Module.new do
        ruby2_keywords(define_method(method) do |*arguments, &block|
          # A view is new for each request, and a helper's result does not depend on it.
          key = [name, (self unless is_a?(ActionView::Base)), *arguments]
          Remember.fetch(kind, key) { super(*arguments, &block) }
        end)
      end)
    end

    def fetch(kind, key)
      table = kind == "cache" ? SHARED : Thread.current[:remembered]
      return yield if table.nil? || Thread.current[:is_plain]
      return table.fetch(key) { table[key] = yield } unless checking?

      yield.tap { |result| @changed << key.first unless table.fetch(key) { table[key] = result } == result }
    end

    # With the GVL always busy, a request's CPU time sets the throughput.
    def request(env)
      @began ||= Time.now
      Thread.current[:remembered] = {}
      is_plain = Thread.current[:is_plain] = !checking? && rand < 0.5
      before = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
      yield.tap do
        time = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - before
        REQUESTS << [env["PATH_INFO"].delete("0-9"), !is_plain, time] unless checking?
      end
    end

    def report
      routes = Array.new(REQUESTS.size) { REQUESTS.pop }.group_by(&:first).values.select { _1.size > 20 }
      fixed, plain = [true, false].map { |wanted| routes.map { total(_1, wanted) }.transpose.map(&:sum) }
      warn format("real gain %.1f +- %.1f; results changed in: %s", 100 * (1 - (fixed[0] / plain[0])),
                  100 * Math.sqrt(fixed[1] + plain[1]) / plain[0], @changed.join(" "))
    end

    private

    def checking? = @began.nil? || Time.now - @began < ENV.fetch("WARM", 0).to_f + 3

    # What all of a route's requests would take, and the variance of that.
    def total(requests, is_fixed)
      times = requests.select { _1[1] == is_fixed }.map(&:last)
      mean = times.sum / times.size
      [requests.size * mean, (requests.size**2) * times.sum { (_1 - mean)**2 } / (times.size * (times.size - 1))]
    end
  end
end

Rails.application.config.after_initialize do
  ENV.fetch("METHODS").split.each { |fix| Remember.wrap(*fix.split(":", 2)) }
  Rails.application.singleton_class.prepend(Module.new { def call(env) = Remember.request(env) { super } })
  at_exit { Remember.report }
end
