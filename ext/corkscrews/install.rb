# frozen_string_literal: true

# Builds the extension into the given folder, with the flags that RubyGems would give cargo.

require "rubygems"
require "rubygems/ext"

log = []
begin
  Gem::Ext::CargoBuilder.new.build("ext/corkscrews/Cargo.toml", File.expand_path(ARGV.fetch(0)), log, [], nil, __dir__)
rescue Gem::InstallError => e
  abort [*log, e.message].join("\n")
end
