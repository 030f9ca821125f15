# frozen_string_literal: true

# A checkout holds one build for each Ruby series. An installed gem holds one in all.
checkout = File.join(__dir__, RUBY_VERSION[/\d+\.\d+/], "corkscrews.so")
require File.exist?(checkout) ? checkout : "corkscrews/corkscrews"
