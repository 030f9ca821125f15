# frozen_string_literal: true

require_relative "library"
run Library::Application
