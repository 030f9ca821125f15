# frozen_string_literal: true

source "https://rubygems.org"

gemspec

# These ship with Ruby.
gem "minitest"
gem "rake"
gem "rbs"
