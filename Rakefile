# frozen_string_literal: true

require_relative "rakelib/extension"
require_relative "rakelib/tools"

def run_tests(files) = ruby("-w", "-Ilib", "-Itest", *files.map { |file| "-r./#{file}" }, "-e", "")

desc "Build the extension for this Ruby"
task(:compile) { Extension.compile }

desc "Run every test, linter and type check"
task test: %w[test:prepare compile test:static test:ruby test:portable]
task default: :test

desc "Run RuboCop and the quickest of the Ruby tests"
task quick: %i[compile test:tools] do
  Tools.rubocop
  run_tests(%w[structure tacho trace engine gc sample verdicts].map { |name| "test/#{name}_test.rb" })
end

desc "Rewrite the commands in docs/reference.md from their help"
task reference: :compile do
  require_relative "rakelib/reference"
  Reference.write
end

namespace :test do
  desc "Test the core crate"
  task(:rust) { Extension.cargo "test", "--lib", "--locked", "--quiet" }

  task(:tools) { Tools.install }

  # Downloads go on while Rust compiles.
  multitask prepare: %w[tools rust]

  # Each keeps little more than one core busy.
  multitask static: %w[lint test:macos]

  desc "Test the gem; TEST=test/cli_test.rb picks files"
  task(ruby: %i[compile tools]) { run_tests(FileList[ENV.fetch("TEST", "test/*_test.rb")]) }

  desc "Type-check and lint the extension for Apple silicon"
  task macos: :compile do
    require_relative "rakelib/macos"
    MacOs.check
  end

  desc "Run the hazards and host tests with only the means that macOS has; MODES=all runs each hazard in every mode"
  task portable: :compile do
    sh({ "CORKSCREWS_PORTABLE" => "1", "MODES" => ENV.fetch("MODES", "one") },
       RbConfig.ruby, "-w", "-Ilib", "-Itest", "-r./test/hazards_test", "-r./test/host_test",
       "test/support/portable_commands.rb")
  end

  FileList["test/long/*_test.rb"].pathmap("%n").each do |name|
    desc File.foreach("test/long/#{name}.rb").grep(/\A# [A-Z]/).first.delete_prefix("# ")
    task(name.delete_suffix("_test") => :compile) { ruby "-Ilib", "-Itest", "test/long/#{name}.rb" }
  end
end

desc "Run rustfmt, clippy, RuboCop, ESLint and RBS"
task lint: %w[compile test:tools] do
  Extension.cargo "fmt", "--all", "--check"
  # In this profile, the build scripts have run already.
  Extension.cargo(*%w[clippy --release --locked --quiet --workspace --all-targets -- -D warnings])
  Tools.rubocop
  Tools.eslint
  ruby "-Ilib", "rakelib/check_signatures.rb"
end

desc "Start and stop 10,000 times (CYCLES), and take 1,000 random walks (WALKS, SEED)"
task(stress: :compile) { %w[stress walks].each { |name| ruby "-Ilib", "test/long/#{name}.rb" } }

desc "Build precompiled gems into pkg/, and check each; PROCESSORS=x86_64 builds one"
task "gem:native" do
  require_relative "rakelib/native_gem"
  ENV.fetch("PROCESSORS", "x86_64,aarch64").split(",").each { |name| NativeGem.new(name).tap(&:build).check }
end

namespace :bench do
  FileList["bench/*.rb"].pathmap("%n").each do |name|
    desc File.foreach("bench/#{name}.rb").grep(/\A# [A-Z]/).first.delete_prefix("# ")
    task(name => :compile) { ruby "-Ilib", "bench/#{name}.rb" }
  end
end
