# frozen_string_literal: true

require "support/pyroscope_mock"
require "test_helper"
require "zlib"

# People attach recordings to bug reports.
class SecretsTest < CorkscrewsTest
  FORMATS = %w[text brief json html callgrind firefox speedscope pprof folded].freeze
  # Each secret starts with "marmot". Those of the running program are put together as it runs.
  APP = <<~RUBY.freeze
    KEY = "marmot-source"
    #{"\n" * 20}
    def gem(*) = nil
    %w[active_job active_record rack rack/mock corkscrews].each { |library| require library }
    def secret(place) = "\#{"tomram".reverse}-\#{place}"
    ActiveJob::Base.logger = Logger.new(nil)
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
    ActiveRecord::Base.lease_connection.create_table(:people) { |table| table.string :email }
    class Person < ActiveRecord::Base; end
    class MailJob < ActiveJob::Base
      def perform(address) = sleep(0.002) && (raise ArgumentError, secret(:error) if rand < 0.1)
    end
    def look_up = ["'\#{secret(:sql)}'", %("\#{secret(:quoted)}")].map { Person.where("email = \#{_1}").count.to_s }
    app = Corkscrews::Rack.new(->(_) { [200, {}, Array.new(5) { look_up }.flatten] })
    80.times do
      app.call(Rack::MockRequest.env_for("/unsubscribe/\#{secret(:path)}@example.com?token=\#{secret(:query)}"))
      ActiveJob::Base.execute(MailJob.new(secret(:job)).serialize) rescue ArgumentError
    end
    system("true", secret(:child))
  RUBY
  PROGRAM = %w[env TOKEN=marmot-variable ruby app.rb --password marmot-argument].freeze

  def teardown
    @server&.stop
    super
  end

  def test_no_secret_is_in_a_recording_an_export_a_page_or_a_push
    @server = PyroscopeMock.new
    write("app.rb", APP)
    with_servers("run", "--replay-only", "-o", "run.cork")
    with_servers("sample", "--every", "1", "-o", "periods", "--push", @server.url, "--app", "shop")
    assert_match(/MailJob/, report("-f", "json", "run.cork"))
    assert_match(/FROM \\"people/, report("-f", "json", "run.cork"))
    refute_empty @server.pushes
    [*Dir.glob(path("{run,periods/*}.cork")).map { [_1, contents(_1)] }, *exports, *pushes].each do |name, bytes|
      assert_empty bytes.b.scan(/marmot-\w+/n).uniq, name
    end
  end

  def test_a_second_run_keeps_the_first_recording_and_no_report_replaces_one
    record("sample", "sleep 0.01")
    first = File.binread(path("profile.cork"))
    record("sample", "sleep 0.02")
    assert_equal first, File.binread(path("profile.cork.old"))
    refute_equal 0, corkscrews("report", "--html", "profile.cork.old", "profile.cork").ending
    assert_equal first, File.binread(path("profile.cork.old"))
  end

  private

  def with_servers(mode, *flags)
    succeed(File.join(ROOT, "bin/with-servers"), "corkscrews", mode, "-q", *flags, "--", *PROGRAM,
            env: { "API_KEY" => "marmot-environment" }, patience: 900)
  end

  def exports
    FORMATS.product(%w[run.cork periods]).map do |format, recording|
      bytes = report("--format", format, recording)
      ["#{format} of #{recording}", format == "pprof" ? Zlib.gunzip(bytes) : bytes]
    end
  end

  def pushes = @server.pushes.map { |push| ["a push", "#{push.query}#{push.headers}".b + Zlib.gunzip(push.body)] }
end
