# frozen_string_literal: true

require_relative "lib/corkscrews/version"

Gem::Specification.new do |spec|
  spec.name = "corkscrews"
  spec.version = Corkscrews::VERSION
  spec.summary = "A profiler for CRuby that says which change would pay, and by how much"
  spec.description = "Corkscrews replays a Ruby program's schedule, and runs experiments on it, to predict what each " \
                     "speedup would gain. It also holds a call tracer, a sampler, a GC profiler and a leak finder."
  spec.authors = ["The Corkscrews contributors"]
  spec.license = "MIT"
  spec.required_ruby_version = [">= 3.3", "< 4.1"]
  spec.requirements = ["To record: Linux or macOS, Rust 1.89 or later, and libclang 16 or later"]
  spec.metadata = { "rubygems_mfa_required" => "true" }

  spec.files = Dir.glob(
    %w[Cargo.{toml,lock} {README,ARCHITECTURE,CHANGELOG}.md LICENSE docs/*.md exe/* lib/**/*.rb sig/**/*.rbs
       src/**/*.{rs,html,css,js} ext/corkscrews/{Cargo.toml,*.rb,build.rs,src/**/*.rs}], base: __dir__
  )
  spec.bindir = "exe"
  spec.executables = ["corkscrews"]
  spec.extensions = ["ext/corkscrews/extconf.rb"]
end
