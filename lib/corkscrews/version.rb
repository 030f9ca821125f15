# frozen_string_literal: true

module Corkscrews
  VERSION = "0.2.0"
end
