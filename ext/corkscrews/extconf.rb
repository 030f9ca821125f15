# frozen_string_literal: true

# RubyGems would run cargo on every system, and its errors for a missing tool are hard to read.

require "rbconfig"
require "shellwords"
require_relative "../../lib/corkscrews/platform"

def on_path?(program) = ENV.fetch("PATH", "").split(":").any? { |folder| File.executable?(File.join(folder, program)) }

def libclang?
  chosen = ENV.fetch("LIBCLANG_PATH", nil)
  return File.file?(chosen) || Dir.glob("libclang*.{so*,dylib}", base: chosen).any? if chosen
  # It comes with Apple's compiler.
  return system("xcode-select", "-p", %i[out err] => File::NULL) if RUBY_PLATFORM.include?("darwin")

  folders = ENV.values_at("LD_LIBRARY_PATH", "LIBRARY_PATH").compact.flat_map { |paths| paths.split(":") }
  folders += Dir.glob(["/usr/{,local/}lib*{,/*,/*/lib*}", "/usr/local/llvm*/lib*"])
  on_path?("llvm-config") || folders.any? { |folder| Dir.glob("libclang{,-[0-9]*}.so*", base: folder).any? }
end

unless Corkscrews::CAN_RECORD
  File.write("Makefile", "all install clean:\n")
  exit
end

unless ENV["CARGO"] || on_path?("cargo")
  abort "Corkscrews needs Rust 1.89 or later to build. Install it with rustup, and put cargo on PATH."
end
unless libclang?
  abort "Corkscrews needs libclang 16 or later to build. Install it (Debian and Ubuntu: libclang-19-dev; " \
        "macOS: xcode-select --install), or set LIBCLANG_PATH to its folder."
end

File.write("Makefile", <<~MAKE)
  all clean:
  install:
  \t#{RbConfig.ruby.shellescape.gsub("$", "$$")} install.rb "$(sitearchdir)"
MAKE
