# frozen_string_literal: true

require "test_helper"

# A driver's methods in C are wrapped while a recording lasts, and the program cannot tell.
class LibrariesTest < CorkscrewsTest
  parallelize_me!

  # Methods of Hash and String stand in for a driver's own.
  DRIVER = <<~RUBY
    module PG
      class Connection < Hash
        %i[exec async_exec sync_exec].each { |name| alias_method name, :fetch }
        private :async_exec
        protected :sync_exec
      end
    end
    class Trilogy < String; alias query encode; end
    DB = PG::Connection["SELECT 1" => :one]
    def request(&) = Corkscrews::Rack.new(->(_) { yield && [200, {}, []] }).call({})
  RUBY

  def test_visibility_arguments_and_errors_stay_as_they_were
    before, during, after, locations = evaluate(<<~RUBY)
      #{DRIVER}
      def attempt = begin; yield; rescue => e; [e.class, e.message]; end
      def facts
        [%i[public protected private].map { |kind| %i[exec async_exec sync_exec].select { PG::Connection.send(:"\#{kind}_method_defined?", _1) } },
         PG::Connection.ancestors.size, DB.exec("SELECT 1"), DB.exec(nil, { a: 1 }), DB.exec("other") { _1.upcase },
         attempt { DB.exec("missing") }, attempt { DB.exec }, attempt { DB.exec(1, 2, 3) }, attempt { DB.async_exec("") },
         catch(:out) { DB.exec("other") { throw :out, 1 } }, Trilogy.new("é").query("ascii", undef: :replace).to_s]
      end
      locations = -> { [PG::Connection.instance_method(:exec), Trilogy.instance_method(:query)].map { !!_1.source_location } }
      before = facts
      Corkscrews.start!(mode: :sample)
      during, wrapped = facts, locations.call
      Corkscrews.stop!
      [before.inspect, during.inspect, facts.inspect, [wrapped, locations.call]]
    RUBY
    assert_equal [before, before, [[true, true], [false, false]], ""], [during, after, locations, @run.err]
  end

  def test_beside_other_tools_each_statement_counts_once_and_every_tool_still_runs
    calls = evaluate(<<~RUBY, env: { "RUBYOPT" => "-w" })
      #{DRIVER}
      CALLS = []
      def chain(name) = PG::Connection.class_eval("alias \#{name} exec; def exec(...) = CALLS.push(:\#{name}) && \#{name}(...)")
      chain :early
      Corkscrews.sample { chain :late; request { DB.exec("SELECT 1") } }
      PG::Connection.prepend(Module.new { def exec(...) = CALLS.push(:prepended) && super })
      Corkscrews.sample { request { DB.exec("SELECT 1") } }
      CALLS << DB.exec("SELECT 1")
    RUBY
    assert_equal [%i[late early prepended late early prepended late early one], ""], [calls, @run.err]
    assert_equal 1, json.dig(:per_request, 0, :queries)
  end

  def test_an_alias_made_during_a_recording_outlives_it
    source = "Corkscrews.sample { PG::Connection.alias_method :run, :exec }; DB.run('SELECT 1')"
    assert_equal :one, evaluate(DRIVER + source)
  end

  def test_a_statement_sent_from_the_block_of_another_counts
    record("sample", "#{DRIVER}request { DB.exec('SELECT 2') { 3.times { DB.exec('SELECT 1') } } }")
    assert_equal 4, json.dig(:per_request, 0, :queries)
  end

  def test_under_active_record_no_driver_is_wrapped
    record("sample", "#{DRIVER}module ActiveRecord; end\np PG::Connection.instance_method(:exec).source_location")
    assert_equal "nil\n", @run.out
  end
end
