# frozen_string_literal: true

# RubyGems loads a file of this name before Bundler's set-up, which would otherwise come before RUBYOPT.
others = $LOAD_PATH.map { |folder| File.join(folder, "rubygems/defaults/ruby.rb") }
others.find do |file|
  File.file?(file) && !file.end_with?("corkscrews/early/rubygems/defaults/ruby.rb")
end&.then { load _1 }
require_relative "../../../join" if ENV.key?("BUNDLER_SETUP") && ENV.fetch("RUBYOPT",
                                                                           "").b.include?("corkscrews/attach")
