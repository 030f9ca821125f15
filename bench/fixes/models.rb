# frozen_string_literal: true

class Author < ActiveRecord::Base; end
class Review < ActiveRecord::Base; end
class Loan < ActiveRecord::Base; end
class IndexedLoan < ActiveRecord::Base; end

class Book < ActiveRecord::Base
  belongs_to :author
  has_many :reviews
end

class Current < ActiveSupport::CurrentAttributes
  attribute :rates
end

def work(rounds, seed) = (1..rounds).sum { |round| (round * seed) % 7 }

# One method to memoize, and two that only look so.
module Rates
  TRAIL = [] # rubocop:disable Style/MutableConstant

  # It repeats within a request, and differs between requests.
  def self.for(currency, day)
    return work(9000, currency.sum + day) unless Current.rates

    Current.rates[currency] ||= work(9000, currency.sum + day)
  end

  # Its result differs each time.
  def self.ticket = work(4000, 3) + rand(1_000_000)

  # It is called for its effect.
  def self.audit(event)
    TRAIL << event
    work(4000, 5)
  end
end

# One method to cache, and one that only looks so.
module Shelves
  # It is called once in a request, with one of three keys.
  def self.tree(floor) = Array.new(12) { |shelf| work(5000, floor + shelf) }

  def self.clock = work(15_000, 3) + Process.clock_gettime(Process::CLOCK_MONOTONIC)
end
