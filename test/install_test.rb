# frozen_string_literal: true

require "test_helper"

# The gem installs outside the checkout, and profiles a program there.
class InstallTest < CorkscrewsTest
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
    succeed(RUBY, "-S", "gem", "build", "corkscrews.gemspec", "--output", path("corkscrews.gem"), chdir: ROOT)
    outside(RUBY, "-S", "gem", "install", "--local", "--no-document", "--install-dir", path("gems"),
            "--bindir", path("gems/bin"), "corkscrews.gem")
    # A relocatable Ruby's wrappers look for it beside themselves.
    File.symlink(RUBY, path("gems/bin/ruby"))
    write("Gemfile", "")
    outside("corkscrews", "trace", "--", "bundle", "exec", "ruby", "app.rb")
    assert_traced outside("corkscrews", "report", "--format", "json", "profile.cork")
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
  end

  def test_missing_tools_are_explained
    check = [RUBY, File.join(ROOT, "ext/check/extconf.rb")]
    assert_match(/needs Rust/, execute(*check, env: { "PATH" => @folder }).err)
    assert_match(/needs libclang/, execute(*check, env: { "LIBCLANG_PATH" => @folder }).err)
  end

  private

  def outside(*command) = succeed(*command, env: @env, patience: 600)

  def assert_traced(result)
    assert_equal 3, method_in(JSON.parse(result.out, symbolize_names: true), "Object#work")[:calls]
  end
end
