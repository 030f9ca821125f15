# frozen_string_literal: true

require_relative "native_tools"

# How a precompiled gem for Linux is built, on x86-64 Linux.
class NativeLinux
  OLDEST_GLIBC = Gem::Version.new("2.17")

  def initialize(processor)
    @processor = processor
  end

  def platform = "#{@processor}-linux-gnu"

  def requirement = "Linux with glibc #{OLDEST_GLIBC} or later"

  def target = "#{@processor}-unknown-linux-gnu"

  def cargo = NativeTools.program("cargo")

  # The TLS library is partly C.
  def environment
    name = target.tr("-", "_")
    { "RUSTC" => NativeTools.program("rustc"), "CARGO_TARGET_#{name.upcase}_LINKER" => NativeTools.linker(@processor),
      "CC_#{name}" => tool("gcc"), "AR_#{name}" => tool("ar"),
      **(@processor == "aarch64" ? NativeTools.arm_headers : {}) }
  end

  def check_needs(file)
    facts = IO.popen([tool("readelf"), "-dV", file], &:read)
    newest = facts.scan(/GLIBC_([\d.]+)/).flatten.map { |version| Gem::Version.new(version) }.max
    abort "#{file} needs glibc #{newest}" if newest > OLDEST_GLIBC
    abort "#{file} names a folder or a Ruby of this machine" if facts.match?(/RPATH|RUNPATH|libruby/)
  end

  private

  def tool(name) = NativeTools.program("#{@processor}-conda-linux-gnu-#{name}")
end
