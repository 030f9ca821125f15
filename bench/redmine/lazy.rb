# frozen_string_literal: true

# An initializer (INIT) that leaves Rails' `eager_load!` nothing to do.
Rails.application.config.eager_load = false
