# frozen_string_literal: true

# Builds nothing. It runs before cargo, whose own errors for a missing tool are hard to read.

def on_path?(program) = ENV.fetch("PATH", "").split(":").any? { |folder| File.executable?(File.join(folder, program)) }

def libclang?
  chosen = ENV.fetch("LIBCLANG_PATH", nil)
  return File.file?(chosen) || Dir.glob("libclang*.so*", base: chosen).any? if chosen

  folders = ENV.values_at("LD_LIBRARY_PATH", "LIBRARY_PATH").compact.flat_map { |paths| paths.split(":") }
  folders += Dir.glob(["/usr/{,local/}lib*{,/*,/*/lib*}", "/usr/local/llvm*/lib*"])
  on_path?("llvm-config") || folders.any? { |folder| Dir.glob("libclang{,-[0-9]*}.so*", base: folder).any? }
end

unless RUBY_PLATFORM.include?("linux")
  abort "Corkscrews runs on Linux only. On macOS use a Linux container or virtual machine, and on Windows WSL 2."
end
unless ENV["CARGO"] || on_path?("cargo")
  abort "Corkscrews needs Rust 1.89 or later to build. Install it with rustup, and put cargo on PATH."
end
unless libclang?
  abort "Corkscrews needs libclang 16 or later to build. Install it (Debian and Ubuntu: libclang-19-dev), " \
        "or set LIBCLANG_PATH to its folder."
end

File.write("Makefile", "all install clean:\n\t@:\n")
