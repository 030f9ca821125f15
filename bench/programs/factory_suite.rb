# frozen_string_literal: true

# An RSpec suite on FactoryBot and Active Record. The argument `hook` or `factory` really removes one.
WITHOUT = ARGV.shift

# Unpacked packages are on the load path, but are no installed gems.
def gem(*) = nil
%w[active_record factory_bot rspec/autorun].each { |name| require name }

ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
ActiveRecord::Base.with_connection do |database|
  %i[countries customers].each { |name| database.create_table(name) { |table| table.string :name } }
  database.create_table(:invoices) { |table| table.references :customer }
end

class Country < ActiveRecord::Base; end
class Customer < ActiveRecord::Base; end

class Invoice < ActiveRecord::Base
  belongs_to :customer
end

FactoryBot.define do
  factory(:customer) { sequence(:name) { |number| "Customer #{number}" } }
  factory(:invoice) { customer { Customer.create!(name: "Payer") } }
end

RSpec.describe Customer do
  before { 8.times { |number| Country.create!(name: "Country #{number}") } } unless WITHOUT == "hook"

  250.times do |number|
    it "can be renamed #{number}" do
      FactoryBot.create_list(:invoice, 2) unless WITHOUT == "factory"
      customer = FactoryBot.create(:customer)
      customer.update!(name: "Name #{number}")
      expect(customer.reload.name).to eq("Name #{number}")
    end
  end
end
