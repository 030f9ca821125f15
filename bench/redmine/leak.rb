# frozen_string_literal: true

# An initializer (INIT) that keeps 50 KB for each request.
LEAKED = [] # rubocop:disable Style/MutableConstant
ActiveSupport::Notifications.subscribe("process_action.action_controller") { LEAKED << ("x" * 50_000) }
