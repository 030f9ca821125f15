# frozen_string_literal: true

require "fileutils"
require "rubygems/package"
require "tmpdir"
require_relative "extension"
require_relative "native_linux"
require_relative "native_mac"

# Builds a precompiled gem, and checks it where there is no compiler.
class NativeGem
  ROOT = File.expand_path("..", __dir__)
  # Debian has the only Ruby for Arm that can be had without an Arm machine. `arm64` is a Mac, and is built on one.
  SERIES = { "x86_64" => %w[3.3 3.4 4.0], "aarch64" => %w[3.3], "arm64" => %w[3.3 3.4 4.0] }.freeze
  PROGRAM = <<~RUBY
    def work = 200_000.times.sum { |number| number.to_s.size }
    20.times { work }
  RUBY

  def initialize(processor)
    @processor = processor
    @series = SERIES.fetch(processor) { abort "PROCESSORS takes #{SERIES.keys.join(", ")}" }
    @system = (processor == "arm64" ? NativeMac : NativeLinux).new(processor)
  end

  def build
    Dir.mktmpdir do |folder|
      spec = specification
      spec.files.each { |file| place(File.join(ROOT, file), File.join(folder, file)) }
      @series.each { |series| place(compile(series), File.join(folder, library(series))) }
      spec.files += @series.map { |series| library(series) }
      FileUtils.mkdir_p(File.dirname(path))
      Dir.chdir(folder) { Gem::Package.build(spec, false, false, path) }
    end
  end

  def check
    @series.each do |series|
      Dir.mktmpdir do |folder|
        File.write(File.join(folder, "program.rb"), PROGRAM)
        ruby = NativeTools.ruby(@processor, series)
        run(folder, ruby, "-rrubygems/gem_runner", "-e", "Gem::GemRunner.new.run(ARGV)", "install", "--local", path)
        %w[sample trace].each { |mode| profile(folder, ruby, mode) }
        puts "#{File.basename(path)} installs and profiles on Ruby #{series}"
      end
    end
  end

  private

  def specification
    Gem::Specification.load(File.join(ROOT, "corkscrews.gemspec")).dup.tap do |spec|
      spec.platform = @system.platform
      spec.required_ruby_version = [">= #{@series.first}", "< #{@series.last.succ}.dev"]
      spec.required_rubygems_version = ">= 3.3.22"
      spec.extensions = []
      spec.requirements = [@system.requirement]
      spec.files = spec.files.grep_v(%r{\A(src/|ext/|Cargo)})
    end
  end

  def path = File.join(ROOT, "pkg", "#{specification.full_name}.gem")

  def library(series) = "lib/corkscrews/#{series}/#{Extension::LOADED}"

  def place(source, destination)
    FileUtils.mkdir_p(File.dirname(destination))
    FileUtils.cp(source, destination)
  end

  def compile(series)
    warn "Compiling for #{@processor} and Ruby #{series}"
    build = File.join(ROOT, "target/native")
    environment = NativeTools.environment(@processor, series).merge(@system.environment, "CARGO_TARGET_DIR" => build)
    system(environment, @system.cargo, *%w[build --release --locked --quiet --package corkscrews],
           "--target", @system.target, chdir: ROOT, exception: true)
    File.join(build, @system.target, "release", Extension::BUILT).tap { |file| @system.check_needs(file) }
  end

  def profile(folder, ruby, mode)
    command = Dir.glob("#{folder}/gems/gems/corkscrews-*/exe/corkscrews").first
    run(folder, ruby, command, mode, "--quiet", "--", ruby, "program.rb")
    abort "#{mode} did not see the program" unless run(folder, ruby, command, "report", "profile.cork")["Object#work"]
  end

  # With nothing on the path, no compiler can be found.
  def run(folder, *command)
    environment = { "PATH" => "", "GEM_HOME" => "#{folder}/gems", "HOME" => folder, "LANG" => "C.UTF-8" }
    output = IO.popen(environment, command, chdir: folder, unsetenv_others: true, &:read)
    Process.last_status.success? ? output : abort("failed: #{command.join(" ")}")
  end
end
