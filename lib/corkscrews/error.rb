# frozen_string_literal: true

module Corkscrews
  # Something went wrong that the message explains.
  class Error < RuntimeError; end

  # An option or argument is wrong.
  class UsageError < ArgumentError; end
end
