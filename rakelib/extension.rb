# frozen_string_literal: true

require "fileutils"
require "rbconfig"

# Builds the native extension for the running Ruby, beside those built for other series.
module Extension
  ROOT = File.expand_path("..", __dir__)
  SERIES = RUBY_VERSION[/\d+\.\d+/]
  FOLDER = File.join(ROOT, "lib/corkscrews", SERIES)
  BUILD = File.join(ROOT, "target", "ruby-#{SERIES}")
  # The library's name as cargo writes it, and as Ruby loads it.
  BUILT = "libcorkscrews.#{RbConfig::CONFIG["SOEXT"]}".freeze
  LOADED = "corkscrews.#{RbConfig::CONFIG["DLEXT"]}".freeze

  module_function

  def compile
    FileUtils.mkdir_p([FOLDER, BUILD])
    File.open(File.join(BUILD, "lock"), "w") do |lock|
      lock.flock(File::LOCK_EX)
      stamp = File.join(BUILD, "built_for")
      File.write(stamp, RbConfig.ruby)
      warn "Compiling the extension for Ruby #{SERIES}"
      borrow_dependencies unless File.directory?("#{BUILD}/release")
      cargo "build", "--release", "--locked", "--quiet", "--package", "corkscrews"
      install(File.join(BUILD, "release", BUILT), LOADED)
      install(stamp, "built_for")
    end
  end

  # Only the crates that see Ruby differ between series, and all of those depend on rb-sys.
  def borrow_dependencies
    other = Dir["#{ROOT}/target/ruby-*/release"].find { |folder| File.exist?("#{folder}/#{BUILT}") } or return
    FileUtils.cp_r(other, BUILD, preserve: true)
    FileUtils.rm_rf(Dir["#{BUILD}/release/{.fingerprint,build}/rb-sys-*"])
  end

  def cargo(*arguments)
    environment = { "RUBY" => RbConfig.ruby, "CARGO_TARGET_DIR" => BUILD }
    system(environment, "cargo", *arguments, chdir: ROOT, exception: true)
  rescue Errno::ENOENT
    abort "Building Corkscrews takes Rust 1.89 or later: install it with rustup, and put cargo on PATH"
  rescue RuntimeError
    abort "cargo #{arguments.first} failed"
  end

  # By renaming, since writing over a library would crash the programs that have it loaded.
  def install(source, name)
    draft = File.join(FOLDER, "#{name}.draft")
    FileUtils.cp(source, draft, preserve: true)
    File.rename(draft, File.join(FOLDER, name))
  end
end
