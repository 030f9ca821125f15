# frozen_string_literal: true

module Corkscrews
  VERSION = "0.1.0"
end
