# frozen_string_literal: true

module Corkscrews
  # Whether the extension can be built here. Elsewhere the gem installs and loads, and records nothing.
  CAN_RECORD = RUBY_ENGINE == "ruby" && RUBY_PLATFORM.match?(/linux|darwin/) && 0.size == 8
end
