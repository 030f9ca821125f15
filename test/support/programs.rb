# frozen_string_literal: true

# Programs that tests of several formats record.
module Programs
  ORDINARY = <<~RUBY
    def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
    def nap = sleep(0.2)
    def churn = Array.new(100_000) { +"garbage" }
    def top = [nap, fib(25), churn, GC.start]
    [Thread.new { Corkscrews.tag(route: "/a") { top } }].each(&:join)
  RUBY

  HOSTILE_NAMES = [
    "</script><img src=x onerror=alert(1)>", "two\nlines", "semi;colon 12", "\e[2Jwiped", "raw_\xFF".b
  ].freeze
  HOSTILE = <<~RUBY.freeze
    #{HOSTILE_NAMES.map(&:b).inspect}.map(&:b).each do |name|
      Object.define_method(name, &eval("proc { sleep 0.02 }", binding, "\#{name}.rb", -3))
      Thread.new { Thread.current.name = name; Corkscrews.tag(name => name) { send(name); Corkscrews.progress(name) } }.join
    end
  RUBY

  DEEP = "def dig(n) = n.zero? ? sleep(0.05) : dig(n - 1)\ndig(5000)"

  # Line 4 leaks 4 KB a round, line 5 fills a cache, and line 6 makes garbage.
  LEAKING = <<~RUBY
    KEPT, CACHE = [], {}
    rounds = 3000
    rounds.times do |round|
      KEPT << ("secret" * 700) unless ENV["FIXED"]
      CACHE[round % 200] ||= "c" * 5000
      50.times { "garbage \#{round}" * 40 }
      GC.start if (round % 500).zero?
      sleep 0.001
    end
  RUBY

  # `get` makes a request of `serve`, which gets the path. `query` stands for a database's driver.
  SERVING = <<~RUBY
    APP = Corkscrews::Rack.new(->(env) { serve(env["PATH_INFO"]).then { [200, {}, []] } })
    def get(path) = APP.call({ "PATH_INFO" => path, "REQUEST_METHOD" => "GET" }).last.then { _1.close if _1.respond_to?(:close) }
    def query(sql) = [Corkscrews::Native.begin_record_query(sql, nil, nil, nil), sleep(0.001), Corkscrews::Native.end_query]
  RUBY

  PROGRESSING = <<~RUBY
    deadline = Time.now + 4
    while Time.now < deadline
      Corkscrews.latency(:job) { sleep 0.004 }
      Corkscrews.progress
    end
  RUBY
end
