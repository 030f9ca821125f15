# frozen_string_literal: true

require "test_helper"

# The gem installs outside the checkout, and profiles a program there.
class InstallTest < CorkscrewsTest
  ELSEWHERE = <<~RUBY
    require "corkscrews/listen"
    p [Corkscrews.progress, Corkscrews.latency_begin(:a), Corkscrews.latency_end(:a), Corkscrews.latency { 1 },
       Corkscrews.tag(a: 1) { 2 }, Corkscrews.pause { 3 }, Tacho.section(:a) { 4 },
       Corkscrews::Rack.new(->(_) { [200, {}, []] }).call({}).first, Corkscrews.start!(every: 10), Corkscrews.stop!,
       (Corkscrews.sample { 5 } rescue $!.class)]
  RUBY

  def setup
    super
    write("app.rb", "def work = 1\n3.times { work }")
    paths = ENV.fetch("PATH").split(":") - [File.join(ROOT, "exe")]
    @env = { "RUBYLIB" => nil, "GEM_HOME" => path("gems"), "PATH" => [path("gems/bin"), *paths].join(":") }
    # Unoptimized, which builds several times sooner.
    @env.merge!({ "OPT_LEVEL" => "0", "LTO" => "off", "DEBUG" => "0" }.transform_keys { "CARGO_PROFILE_RELEASE_#{_1}" })
    @env["CARGO_BUILD_BUILD_DIR"] = File.join(ROOT, "target/installs-#{RUBY_VERSION}")
  end

  def test_a_built_gem_profiles_a_bundle_that_does_not_list_it
    install_gem
    write("Gemfile", "")
    outside("corkscrews", "trace", "--", "bundle", "exec", "ruby", "app.rb")
    assert_traced outside("corkscrews", "report", "--format", "json", "profile.cork")
    assert_runs "corkscrews"
    assert_equal "Tacho::Profile", outside(RUBY, "-rtacho", "-e", "print Tacho::Profile").out
  end

  def test_a_gemfile_with_a_git_url
    files = Gem::Specification.load(File.join(ROOT, "corkscrews.gemspec")).files + ["corkscrews.gemspec"]
    files.each { |file| write("repository/#{file}", File.binread(File.join(ROOT, file))) }
    commit = "git init -q && git add . && git -c user.name=test -c user.email=test commit -qm test"
    outside("sh", "-c", "cd repository && chmod +x exe/* && #{commit}")
    write("Gemfile", "gem 'corkscrews', git: 'file://#{path("repository")}'")
    outside("bundle", "install")
    outside("bundle", "exec", "corkscrews", "trace", "--", "ruby", "app.rb")
    assert_traced outside("bundle", "exec", "corkscrews", "report", "--format", "json", "profile.cork")
    assert_runs "bundle", "exec", "corkscrews"
  end

  def test_on_another_system_it_installs_with_no_rust_and_records_nothing
    platform = write("platform.rb", "Object.send(:remove_const, :RUBY_PLATFORM)\nRUBY_PLATFORM = 'amd64-freebsd14'")
    @env.merge!("RUBYOPT" => "-r#{platform}", "CARGO" => path("no-cargo"), "LIBCLANG_PATH" => @folder)
    install_gem
    assert_empty Dir.glob("gems/**/*.{so,bundle}", base: @folder)
    result = outside(RUBY, "-w", write("app.rb", ELSEWHERE))
    assert_equal "[nil, nil, nil, 1, 2, 3, 4, 200, nil, nil, Corkscrews::Error]\n", result.out
    assert_match(/\Acorkscrews: nothing is recorded: .* on amd64-freebsd14\n\z/, result.err)
    result = execute("corkscrews", "run", "--", "ruby", "app.rb", env: @env)
    assert_equal 1, result.ending
    assert_match(/\Acorkscrews: recording takes .* on amd64-freebsd14\n\z/, result.err)
  end

  def test_missing_tools_are_explained
    check = [RUBY, File.join(ROOT, "ext/corkscrews/extconf.rb")]
    assert_match(/needs Rust/, execute(*check, env: { "PATH" => @folder }).err)
    assert_match(/needs libclang/, execute(*check, env: { "LIBCLANG_PATH" => @folder }).err)
  end

  private

  def outside(*command) = succeed(*command, env: @env, patience: 600)

  def install_gem
    succeed(RUBY, "-S", "gem", "build", "corkscrews.gemspec", "--output", path("corkscrews.gem"), chdir: ROOT)
    outside(RUBY, "-S", "gem", "install", "--local", "--no-document", "--install-dir", path("gems"),
            "--bindir", path("gems/bin"), "corkscrews.gem")
    # A relocatable Ruby's wrappers look for it beside themselves.
    File.symlink(RUBY, path("gems/bin/ruby"))
  end

  def assert_runs(*command)
    outside(*command, "run", "--", "ruby", write("slow.rb", "def wait = sleep(0.5)\nwait"))
    assert_match(/the sleep at slow.rb:1/, outside(*command, "report", "profile.cork").out)
  end

  def assert_traced(result)
    assert_equal 3, method_in(JSON.parse(result.out, symbolize_names: true), "Object#work")[:calls]
  end
end
