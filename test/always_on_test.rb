# frozen_string_literal: true

require "openssl"
require "support/pyroscope_mock"
require "test_helper"

# Recordings that stay on: periods in a folder, and pushes to Pyroscope.
class AlwaysOnTest < CorkscrewsTest
  BUSY = <<~RUBY
    def work = Corkscrews.tag(route: "/a", user: "7") { 20_000.times.map(&:to_s) }
    def work_for(seconds) = (Time.now + seconds).then { |deadline| work while Time.now < deadline }
  RUBY

  def teardown
    @server&.stop
    super
  end

  def test_periods_open_alone_and_add_up_to_the_run_with_its_forks
    write("app.rb", "#{BUSY}child = fork { work_for(2) }; work_for(2); Process.wait(child)")
    succeed(*COMMAND, "sample", "-q", "--every", "0.5", "-o", "out", "--", RUBY, "app.rb")
    periods = Dir.glob(path("out/*")).map { |file| json(file) }
    assert_equal [500_000_000], periods[0..-2].map { _1[:duration_ns] }.uniq
    assert_empty(periods.flat_map { _1[:warnings] })
    assert_equal 2, periods[2][:processes]
    assert_equal %w[route user], periods[2][:tags].map { _1[:key] }
    assert_in_delta 4e9, method_in(json("out"), "Object#work_for")[:total_ns], 2e8
    assert_equal [nil], json("out")[:lines].map { _1[:source] }.uniq
  end

  def test_keep_deletes_only_its_own_files_and_source_comes_when_asked
    others = [write("out/notes.txt", "mine"), path("out/a.cork")]
    FileUtils.cp(File.join(ROOT, "test/fixtures/v1-sample.cork"), others.last)
    kept = evaluate("#{BUSY}Corkscrews.start!(every: 0.2, keep: 3, output: 'out', source: true); work_for(1.5)
                     Corkscrews.stop!.paths")
    assert_equal 3, (kept - others).size
    assert_equal (kept | others).sort, Dir.glob(path("out/{.c*,*}"))
    assert_match(/def work/, json((kept - others).first)[:lines].first[:source])
  end

  def test_any_recording_can_leave_out_the_source
    record("sample", "#{BUSY}work_for(0.2)", "--no-source")
    refute_includes contents, "def work"
  end

  def test_periods_wait_for_a_disk_that_refuses_them
    evaluate(<<~RUBY)
      #{BUSY}
      Corkscrews.start!(every: 0.2, output: "out")
      limit = Process.getrlimit(:FSIZE)
      Process.setrlimit(:FSIZE, 0, limit.last)
      work_for(1)
      Process.setrlimit(:FSIZE, *limit)
      work_for(0.5)
    RUBY
    assert_equal 1, @run.err.scan("periods wait in memory").size
    assert_in_delta 1.5e9, method_in(json("out"), "Object#work_for")[:total_ns], 1.5e8
  end

  def test_pushes_meet_the_contract_and_are_retried
    @server = PyroscopeMock.new
    @server.answers.push(503, 429)
    write("app.rb", "#{BUSY}def dig(n) = n.zero? ? work_for(2) : dig(n - 1)\ndig(1500)")
    env = { "PYROSCOPE_BASIC_AUTH_USER" => "me", "PYROSCOPE_BASIC_AUTH_PASSWORD" => "hush",
            "PYROSCOPE_TENANT_ID" => "t" }
    run = succeed(*COMMAND, "sample", "--every", "0.5", "-o", "out", "--push", @server.url, "--app", "shop", "--",
                  RUBY, "app.rb", env: env)
    pushes = @server.pushes.group_by(&:type)
    assert_equal [[], %w[alloc_objects cpu wall]], [@server.faults, pushes.keys.sort]
    assert_equal json("out")[:total_ns], pushes["wall"].sum(&:total)
    assert_equal [%w[route /a]], @server.pushes.flat_map(&:labels).uniq
    assert_equal ["Basic bWU6aHVzaA==", "t"], @server.pushes.first.headers.values_at("authorization", "x-scope-orgid")
    refute_match(/hush|not pushed/, run.err + Dir.glob(path("out/*")).sum("") { |file| File.binread(file) })
  end

  def test_pushes_go_over_tls
    context = tls_context("trusted.pem")
    @server = PyroscopeMock.new { |client| OpenSSL::SSL::SSLSocket.new(client, context).accept }
    evaluate("#{BUSY}Corkscrews.start!(every: 0.3, push: '#{@server.url.sub("http", "https")}', app: 'shop')
              work_for(0.5); 1", env: { "SSL_CERT_FILE" => path("trusted.pem"), "SSL_CERT_DIR" => nil })
    assert_equal ["", []], [@run.err, @server.faults]
    assert_operator @server.pushes.select { |push| push.type == "wall" }.sum(&:total), :>, 4e8
  end

  def test_a_server_that_refuses_or_hangs_never_holds_the_program_and_losses_are_counted
    @server = PyroscopeMock.new
    @server.answers.push(422, *[:hang] * 5)
    evaluate("#{BUSY}Corkscrews.start!(every: 0.5, push: '#{@server.url}', app: 'shop'); work_for(1.7); 1", patience: 9)
    assert_match(/it answered 422\); dropping.*\d+ periods were dropped/m, @run.err)
    assert_equal %w[app.rb result], Dir.children(@folder).sort
  end

  def test_pushing_goes_on_for_a_program_that_runs_in_an_exit_handler
    @server = PyroscopeMock.new
    evaluate("#{BUSY}at_exit { 180.times { work && sleep(0.01) } }
              Corkscrews.start!(every: 0.4, push: '#{@server.url}', app: 'shop')")
    assert_operator @server.pushes.select { |push| push.type == "wall" }.sum(&:total), :>, 1e9
  end

  def test_bad_options_are_refused_by_name
    write("file", "text")
    { %w[--keep 2] => /--keep needs --every/, %w[--every 1 -o file] => /needs a folder/,
      %w[--push http://127.0.0.1:1] => /--push needs --app/, %w[--push ftp://a --app a] => /--push must be like/,
      %w[--push http://a:hush@127.0.0.1:1 --app a] => /\A(?!.*hush).*no credentials/,
      %w[--push http://127.0.0.1:1 --app a{b] => /--app must be/ }.each do |flags, message|
      result = corkscrews("sample", *flags, "--", "true")
      assert_equal 2, result.ending
      assert_match message, result.err
    end
  end

  private

  def tls_context(file)
    key = OpenSSL::PKey::EC.generate("prime256v1")
    certificate = OpenSSL::X509::Certificate.new
    certificate.version = 2
    certificate.subject = certificate.issuer = OpenSSL::X509::Name.parse("/CN=mock")
    certificate.public_key = key
    certificate.not_before, certificate.not_after = [-600, 600].map { |seconds| Time.now + seconds }
    certificate.add_extension(OpenSSL::X509::ExtensionFactory.new.create_extension("subjectAltName", "IP:127.0.0.1"))
    write(file, certificate.sign(key, "SHA256").to_pem)
    OpenSSL::SSL::SSLContext.new.tap { |context| context.add_certificate(certificate, key) }
  end
end
