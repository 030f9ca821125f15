# frozen_string_literal: true

require "json"
require_relative "extension"
require_relative "native_tools"

# Type-checks and lints the extension for Apple silicon. On Linux, Ruby's bindings are those of
# the build for this machine, and nothing is linked.
module MacOs
  TARGET = "aarch64-apple-darwin"
  # conda-forge has the target's standard library for only some versions of Rust.
  VERSION = "1.94.0"
  RUST = File.join(NativeTools::CACHE, "macos-#{VERSION}")
  BUILD = File.join(Extension::ROOT, "target/macos")
  WITH_HEADERS = %w[rb-sys aws-lc-sys].freeze
  CLIPPY = %w[clippy --locked --quiet --package corkscrews].freeze
  METADATA = %W[cargo metadata --quiet --locked --format-version 1 --filter-platform #{TARGET}].freeze
  STRICT = %w[-- --no-deps -D warnings].freeze

  module_function

  def check
    return Extension.cargo(*CLIPPY, *STRICT) if RUBY_PLATFORM.include?("darwin")

    install
    environment = { "PATH" => "#{RUST}/bin:#{ENV.fetch("PATH")}", "CARGO" => "#{RUST}/bin/cargo",
                    "CARGO_TARGET_DIR" => BUILD, "CARGO_INCREMENTAL" => "0", "CARGO_PROFILE_DEV_DEBUG" => "0" }
    system(environment, "#{RUST}/bin/cargo-clippy", *CLIPPY, "--target", TARGET, "--config", overrides, *STRICT,
           chdir: Extension::ROOT) or abort "The extension does not pass clippy for #{TARGET}"
  end

  def install
    return if File.directory?("#{RUST}/lib/rustlib/#{TARGET}")

    # Without `--no-deps` they would bring a C compiler.
    packages = ["rust", "rust-std-#{TARGET}", "rust-std-#{RbConfig::CONFIG["host_cpu"]}-unknown-linux-gnu"]
    system(*%w[micromamba create -q -y -c conda-forge --no-deps -p], RUST, *packages.map { "#{_1}=#{VERSION}" }) or
      abort "The check for macOS takes micromamba on PATH"
  end

  # A file of settings that take the place of the build scripts which would need Apple's headers.
  def overrides
    packages = JSON.parse(IO.popen(METADATA, chdir: Extension::ROOT, &:read))
    lines = packages["packages"].select { |package| WITH_HEADERS.include?(package["name"]) }.flat_map do |package|
      ["[target.#{TARGET}.#{package["links"]}]", *said_by(package["name"])]
    end
    FileUtils.mkdir_p(BUILD)
    File.join(BUILD, "overrides.toml").tap { |file| File.write(file, lines.join("\n")) }
  end

  # What that crate's build script said for this machine, as lines of TOML.
  def said_by(crate)
    output = Dir["#{Extension::BUILD}/release/build/#{crate}-*/output"].max_by { |file| File.mtime(file) }
    said = File.read(output).scan(/^cargo:(?!rerun|rustc-link|rustc-check|warning)([\w-]+)=(.*)$/).group_by(&:first)
    said.flat_map { |key, lines| settings(key, lines.map(&:last)) }
  end

  def settings(key, values)
    return "#{key} = #{(key == "rustc-cfg" ? values : values.last).to_json}" unless key == "rustc-env"

    values.map { |pair| pair.split("=", 2) }.map { |name, value| "#{key}.#{name} = #{value.to_json}" }
  end
end
