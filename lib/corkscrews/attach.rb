# frozen_string_literal: true

# Loaded through RUBYOPT into every Ruby that a recording command starts, of whatever version.
# One that has joined already did so before its JIT was set up.
Corkscrews::Host.note_jit if !require_relative("join") && defined?(Corkscrews::Host)
