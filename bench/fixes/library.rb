# frozen_string_literal: true

# A small Rails application with one fault of each kind, beside look-alikes that are none.
# With MEASURE set, each fix is really made in a random half of the requests, and their gains are printed at exit.

# Unpacked packages are on the load path, but are no installed gems.
def gem(*) = nil
%w[rails action_controller/railtie action_view/railtie active_record].each { |name| require name }
require_relative "gains"

# The application.
module Library
  # As in production, with no log.
  class Application < Rails::Application
    config.root = __dir__
    config.paths["app/views"] << "views"
    config.eager_load = true
    config.cache_classes = true
    config.secret_key_base = "0" * 64
    config.logger = Logger.new(nil, level: :error)
    config.hosts.clear
    config.cache_store = :memory_store
  end
  Application.initialize!
  Application.routes.draw { %w[books prices shelves reviews loans].each { |name| get "/#{name}" => "pages##{name}" } }
end

require_relative "models"
require_relative "seeds"

# Each action has one planted fault.
class PagesController < ActionController::Base
  around_action { |_, action| Gains.measure(action_name) { |fixed| (@fixed = fixed) && action.call } }

  def books
    books = Book.order(:id).offset(rand(400)).limit(12)
    books = books.preload(:author) if @fixed.include?(:batch)
    names = books.map { |book| book.author.name }
    Book.where(id: ..60).find_each(batch_size: 12) { |book| names << book.title }
    render plain: names.join
  end

  def prices
    Current.rates = ({} if @fixed.include?(:memoize))
    rates = Array.new(8) { |row| Rates.for(row.even? ? "EUR" : "GBP", request.object_id) }
    render plain: [rates, Array.new(4) { Rates.ticket }, Array.new(4) { Rates.audit("seen") }].join
  end

  def shelves
    floor = rand(3)
    tree = @fixed.include?(:cache) ? Rails.cache.fetch(floor) { Shelves.tree(floor) } : Shelves.tree(floor)
    render "pages/shelves", locals: { tree:, now: Shelves.clock, is_cached: @fixed.include?(:partial) }
  end

  def reviews
    books = Book.order(:id).offset(rand(400)).limit(15).preload(:author)
    books = books.preload(:reviews) unless @fixed.include?(:drop_preload)
    render plain: books.map { |book| "#{book.title} #{book.author.name}" }.join
  end

  def loans
    loans = (@fixed.include?(:index) ? IndexedLoan : Loan).where(member_id: rand(5000)).to_a
    others = [Author.where(name: "Author #{rand(100)}"), IndexedLoan.where(member_id: rand(5000))].map(&:count)
    render plain: [loans.size, *others].join(" ")
  end
end
