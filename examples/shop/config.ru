# frozen_string_literal: true

require_relative "shop"

Shop.seed
Shop.start_auditing
run Shop
