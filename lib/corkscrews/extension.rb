# frozen_string_literal: true

require "rbconfig"
require_relative "platform"

if Corkscrews::CAN_RECORD
  # A checkout holds one build for each Ruby series. An installed gem holds one in all.
  checkout = File.join(__dir__, RUBY_VERSION[/\d+\.\d+/], "corkscrews.#{RbConfig::CONFIG["DLEXT"]}")
  require File.exist?(checkout) ? checkout : "corkscrews/corkscrews"
else
  require_relative "unsupported"
end
