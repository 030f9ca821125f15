# frozen_string_literal: true

# Lets `corkscrews attach` record this process and its forks. Until then, one thread sleeps on a socket.
require_relative "listener"

Corkscrews::Listener.start if Corkscrews::CAN_RECORD
