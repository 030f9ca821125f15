# frozen_string_literal: true

require "sinatra/base"
require "sqlite3"

# A body with no `close`, which queries and sleeps as it is read.
class Chunks
  def self.query = SQLite3::Database.new(":memory:") { |database| database.execute("SELECT 1") }

  def each
    2.times do
      Chunks.query
      sleep 0.025
      yield "part"
    end
  end
end

# A class as the app.
class Plain
  def self.call(env)
    case env["PATH_INFO"]
    when "/broken" then raise "broken"
    when "/refused" then [503, {}, []]
    when "/streamed" then [200, {}, Chunks.new.to_enum]
    when "/chunks" then [200, {}, Chunks.new]
    when "/ready", %r{\A/orders/} then Chunks.query && [200, {}, ["ok"]]
    else [404, {}, []]
    end
  end
end

# Its routes have patterns.
class Shop < Sinatra::Base
  get("/carts/:name") { "a cart" }
end

map("/shop") { run Shop }
map("/api") { run Rack::CommonLogger.new(Plain, File.open("api.log", "a").tap { |log| log.sync = true }) }
run Plain
