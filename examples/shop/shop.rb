# frozen_string_literal: true

require "connection_pool"
require "digest"
require "json"
require "redis_client"
require "sinatra/base"

# A shop with planted faults. HALVE=stock, reviews, sign or audit really halves one of them.
class Shop < Sinatra::Base
  PRODUCTS = 12
  REDIS = ConnectionPool.new(size: 2, timeout: 5) { RedisClient.new(path: ENV.fetch("REDIS_SOCKET")) }
  AUDIT = SizedQueue.new(64)

  set :environment, :production
  set :views, File.join(__dir__, "views")

  def self.amount(fault, whole) = ENV["HALVE"] == fault ? whole / 2 : whole

  def self.seed
    redis = RedisClient.new(path: ENV.fetch("REDIS_SOCKET"))
    PRODUCTS.times { |id| redis.call("SET", "stock:#{id}", id * 3) }
    redis.call("SET", "reviews", JSON.generate(Array.new(40) { |id| { id: id, stars: id % 5, text: "Fine. " * 8 } }))
    redis.close
  end

  # The decoy: the longest wait in the program, and no request waits for it.
  def self.start_auditing
    Array.new(2) do
      Thread.new do
        while AUDIT.pop
          AUDIT.clear
          sleep amount("audit", 0.04)
        end
      end
    end
  end

  get "/products" do
    ids = (0...Shop.amount("stock", PRODUCTS)).to_a
    # One query for each product, with a pooled connection held throughout.
    @stock = REDIS.with do |redis|
      ids.map { |id| redis.call("GET", "stock:#{id}") }
    end
    AUDIT.push(request.path, timeout: 0)
    erb :products
  end

  get "/reviews/:id" do
    text = REDIS.with { |redis| redis.call("GET", "reviews") }
    # The same text is parsed twice.
    reviews = Array.new(Shop.amount("reviews", 2)) { JSON.parse(text) }.last
    # A signature with needless rounds.
    signature = Shop.amount("sign", 60).times.reduce(text[0, 64]) { |digest, _| Digest::SHA256.hexdigest(digest) }
    content_type :json
    JSON.generate(stars: reviews.sum { |review| review["stars"] }, signature: signature)
  end
end
