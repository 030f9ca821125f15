# frozen_string_literal: true

require_relative "native_tools"

# How the precompiled gem for Apple silicon is built, on such a Mac and with its own tools.
class NativeMac
  OLDEST = "11.0"

  def initialize(processor)
    abort "The gem for #{processor} is built on a Mac" unless RUBY_PLATFORM.start_with?(platform)
  end

  def platform = "arm64-darwin"

  def requirement = "macOS #{OLDEST} or later"

  def target = "aarch64-apple-darwin"

  def cargo = "cargo"

  def environment = { "MACOSX_DEPLOYMENT_TARGET" => OLDEST }

  # The first two lines name the library itself.
  def check_needs(file)
    needed = IO.popen(["otool", "-L", file], &:readlines).drop(2).map(&:strip)
    foreign = needed.grep_v(%r{\A/(usr/lib|System)/})
    abort "#{file} needs #{foreign.join(", ")}" if needed.empty? || foreign.any?
  end
end
