# frozen_string_literal: true

require "test_helper"

# Each kind of fix, beside look-alikes. How exact the gains are is for `rake bench:fixes`.
class FixesTest < CorkscrewsTest
  SCRIPT = <<~RUBY
    TRAIL = []
    def rate(currency) = (1..10_000).sum { |round| (round * currency.size) % 7 }
    def ticket(currency) = (1..10_000).sum { |round| (round * currency.size) % 7 } + rand(1_000_000)
    def audit(event) = TRAIL.push(event) && (1..10_000).sum { |round| (round * event.size) % 7 }
    def price(row) = (1..10_000).sum { |round| (round * row.abs) % 7 }
    def sidebar = (1..10_000).sum { |round| (round * @page.size) % 7 }
    200.times do |row|
      @page = [0]
      [rate(row.even? ? "EUR" : "GBP"), ticket("EUR"), audit("seen"), price(row), sidebar]
    end
  RUBY
  DATABASE = <<~RUBY
    def gem(*) = nil
    %w[active_record rack rack/mock corkscrews].each { |library| require library }
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "shop.db")
    database = ActiveRecord::Base.lease_connection
    database.create_table(:people) { |table| table.string :name, :city }
    %i[posts comments].each { |name| database.create_table(name) { |table| table.integer :person_id, :views } }
    class Person < ActiveRecord::Base; end
    class Post < ActiveRecord::Base; belongs_to :person; end
    class Comment < ActiveRecord::Base; belongs_to :person; end
    Person.transaction { [Post, Comment].product([*1..12]) { |kind, _| kind.create!(person: Person.create!, views: 0) } }
    database.execute("PRAGMA synchronous = OFF")
  RUBY
  PAGES = <<~RUBY
    def posts = Post.all.map { |post| post.person.name }
    def comments = Comment.limit(10).map { |comment| comment.person.name }
    def batches = Post.find_each(batch_size: 2).map(&:id)
    def views = Post.limit(6).each { |post| post.update!(views: post.views + 1) }
    def import = ["a", nil].repeated_permutation(2) { |name, city| 2.times { Person.insert({ name:, city: }) } }
    app = Corkscrews::Rack.new(->(env) { send(env["PATH_INFO"][1..]).then { [200, {}, []] } })
    40.times { %w[/posts /comments /batches /views /import].each { |path| app.call(Rack::MockRequest.env_for(path)) } }
  RUBY

  def test_a_method_that_repeats_is_named_and_those_that_differ_or_have_effects_are_not
    fixes = record("run", SCRIPT, "--repeat", "2")[:fixes]
    skip "the machine is too busy for a verdict" if json[:warnings].join.include?("Other processes took the CPU")
    assert_equal([["memoize", "Object#rate", 2]], fixes.map { _1.values_at(:kind, :name, :line) })
    assert_includes 8..30, fixes.first[:gain]
    assert_empty record("run", SCRIPT, "--replay-only")[:fixes]
  end

  def test_the_time_of_a_watched_call_leaves_out_collections_and_the_turns_of_other_threads
    shares = evaluate(<<~RUBY)
      def clocks = [Corkscrews::Native.own_time, Corkscrews::Native.now]
      def own_share = clocks.then { |before| yield.then { clocks.zip(before).map { _1 - _2 }.reduce(:/) } }
      shares = nil
      Corkscrews.run(replay_only: true) do
        shares = [own_share { sleep 0.05 }, own_share { 10.times { GC.start } }]
        busy = Thread.new { loop { nil } }
        shares << own_share { 5.times { sleep 0.001 } }
        busy.kill
      end
      shares
    RUBY
    assert_equal [1, 0, 0], shares.map(&:round)
  end

  def test_watching_can_begin_while_a_file_is_being_parsed
    write("large.rb", "if false\n#{"[1, 2].each { |number| puts number }\n" * 20_000}end")
    record("run", "def read = load('./large.rb')\ndeadline = Time.now + 1\nread while Time.now < deadline")
    assert_empty @run.err
  end

  def test_each_line_of_an_n_plus_one_is_named_and_transactions_and_batches_are_none
    write("pages.rb", PAGES)
    succeed(File.join(ROOT, "bin/with-servers"), "corkscrews", "run", "-q", "--replay-only", "--", "ruby",
            write("app.rb", "#{DATABASE}require_relative 'pages'"), patience: 900)
    repeated = json[:repeated_queries].to_h { [_1[:line], _1] }
    assert_equal({ 1 => 12, 2 => 10, 4 => 6, 5 => 8 }, repeated.transform_values { _1[:per_request].round })
    assert_empty json[:repeated_queries].map { _1[:name] }.grep(/\A(begin|commit)/i)
  end
end
