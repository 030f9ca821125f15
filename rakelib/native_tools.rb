# frozen_string_literal: true

require "fileutils"
require "shellwords"

# What precompiled gems are built with: conda-forge's Rust and old glibc, and Debian's Ruby for Arm.
module NativeTools
  ROOT = File.expand_path("..", __dir__)
  CACHE = ENV.fetch("CORKSCREWS_TOOLS") { File.join(ENV.fetch("XDG_CACHE_HOME", "#{Dir.home}/.cache"), "corkscrews") }
  CONDA = File.join(CACHE, "native")
  ARM = File.join(CACHE, "arm")
  CONDA_PACKAGES = %w[rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 gcc_impl_linux-64 gcc_impl_linux-aarch64
                      sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17].freeze
  ARM_PACKAGES = %w[ruby3.3 libruby3.3 ruby3.3-dev libc6 libcrypt1 libgmp10 zlib1g libgcc-s1 libyaml-0-2
                    libssl3t64 libzstd1].map { |name| "#{name}:arm64" }.push("ruby-rubygems", "qemu-user:amd64").freeze

  module_function

  def program(name)
    unless File.directory?(CONDA)
      system("micromamba", "create", "-q", "-y", "-p", CONDA, "-c", "conda-forge", *CONDA_PACKAGES) or
        abort "Precompiled gems are built on x86-64 Linux, with micromamba on PATH"
    end
    File.join(CONDA, "bin", name)
  end

  def ruby(processor, series)
    return arm_ruby if processor == "aarch64"

    IO.popen({ "CORKSCREWS_RUBY" => series },
             ["bash", "-ec", 'source "$0"; choose_ruby; printf %s "$ruby"', "#{ROOT}/bin/toolchain.sh"], &:read)
  end

  def environment(processor, series)
    {
      "RUBY" => ruby(processor, series), "RUBYLIB" => nil,
      "CARGO_PROFILE_RELEASE_STRIP" => "debuginfo", "CARGO_PROFILE_RELEASE_DEBUG" => "false",
      "RUSTFLAGS" => "--remap-path-prefix=#{Dir.home}=~ --remap-path-prefix=#{ROOT}=."
    }
  end

  # conda-forge's compiler adds its own folder to the library's search path, unless given plain specs.
  def linker(processor)
    compiler = program("#{processor}-conda-linux-gnu-gcc")
    specs = File.join(CACHE, "#{processor}.specs")
    File.write(specs, IO.popen([compiler, "-dumpspecs"], &:read))
    script("#{processor}-linker", compiler, "-specs=#{specs}", "-Wl,--sysroot=#{sysroot(processor)}")
  end

  def sysroot(processor) = "#{CONDA}/#{processor}-conda-linux-gnu/sysroot"

  def arm_headers
    { "RBCONFIG_rubyhdrdir" => "#{ARM}/usr/include/ruby-3.3.0",
      "RBCONFIG_rubyarchhdrdir" => "#{ARM}/usr/include/aarch64-linux-gnu/ruby-3.3.0",
      "BINDGEN_EXTRA_CLANG_ARGS" => "--sysroot=#{sysroot("aarch64")}" }
  end

  def arm_ruby
    unless File.directory?(ARM)
      system("#{ROOT}/bin/unpack-debian", ARM, *ARM_PACKAGES, exception: true)
      File.symlink("usr/lib", "#{ARM}/lib")
    end
    script("arm-ruby", "#{ARM}/usr/bin/qemu-aarch64", "-L", ARM, "#{ARM}/usr/bin/ruby3.3")
  end

  def script(name, *command)
    File.join(CACHE, name).tap { |file| File.write(file, "#!/bin/sh\nexec #{command.shelljoin} \"$@\"\n", perm: 0o755) }
  end
end
