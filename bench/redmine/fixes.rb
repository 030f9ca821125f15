# frozen_string_literal: true

# An initializer (INIT) that serves each request twice, with and without some fixes, and prints their gains at exit.
# FIXES is like "memoize:Wiki#find_page batch:Issue#author batch:links". It needs THREADS=1 and WORKERS=0.
%w[batch remember].each { |name| load "/bench/#{name}.rb" }

# With the GVL always busy, a request's CPU time sets the throughput.
module Fixes
  GROUPS = { memos: %i[memos], batches: %i[batches], all: %i[memos batches] }.freeze
  # What differs between two answers to one request.
  NOISE = %r{(?:token" (?:content|value)|name|id|for)="[^"]*"|<updated>.*?</updated>}
  @pairs = Hash.new { |pairs, group| pairs[group] = [] }
  @changed = Set.new
  @made = []
  @of_request = {}

  class << self
    attr_reader :of_request

    def made?(kind) = @made.include?(kind)

    def request(env, &)
      @began ||= Time.now
      return yield env unless env["REQUEST_METHOD"] == "GET" && env["PATH_INFO"] != "/login"

      group = GROUPS.keys.sample
      plain, fixed = [[], GROUPS[group]].shuffle.to_h { [_1, serve(env, _1, &)] }.values_at([], GROUPS[group])
      @pairs[group] << [plain.last, fixed.last] if Time.now - @began > ENV.fetch("WARM", 0).to_f + 3
      check(env, plain.first, fixed.first, &)
    end

    def report
      @pairs.each do |group, pairs|
        before, after = pairs.transpose.map(&:sum)
        error = Math.sqrt(pairs.sum { |plain, fixed| (fixed - (plain * after / before))**2 }) / before
        warn format("%s: real gain %.1f +- %.1f", group, 100 * (1 - (after / before)), 100 * error)
      end
      warn "pages that changed: #{@changed.join(" ")}"
    end

    private

    # Collections come in lumps, and are left out.
    def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) - (GC.total_time / 1e9)

    def serve(env, made)
      @made = made
      @of_request = {}
      before = cpu
      status, headers, body = yield env.dup
      text = body.to_enum.to_a.join.tap { body.close if body.respond_to?(:close) }
      [[status, headers, [text]], cpu - before]
    end

    # A page may change by itself, so a third answer is the control.
    def check(env, plain, fixed, &)
      page = ->(response) { [response.first, response.last.first.b.gsub(NOISE, "")] }
      @changed << env["PATH_INFO"] if page[plain] != page[fixed] && page[plain] == page[serve(env, [], &).first]
      plain
    end
  end
end

Rails.application.config.after_initialize do
  ENV.fetch("FIXES").split.map { _1.split(":", 2) }.each do |kind, name|
    kind == "batch" ? Batch.make(name) : Remember.wrap(kind, name)
  end
  Rails.application.singleton_class.prepend(Module.new { def call(env) = Fixes.request(env) { super(_1) } })
  at_exit { Fixes.report }
end
