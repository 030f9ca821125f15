# frozen_string_literal: true

# Requests that query on their own thread and on others, with the statements that Rails' log has for each.

# Unpacked packages are on the load path, but are no installed gems.
def gem(*) = nil
driver, url = ARGV
ENV["DATABASE_URL"] = url ? url.sub(/\A\w+/, driver.sub("pg", "postgresql")) : "sqlite3:people.db"
["rails", "action_controller/railtie", "active_record/railtie", driver].each { |library| require library }

# With three actions.
class App < Rails::Application
  config.load_defaults 7.2
  config.root = __dir__
  config.eager_load = config.enable_reloading = config.colorize_logging = false
  config.secret_key_base = "0" * 64
  config.logger = Logger.new("rails.log")
  config.active_record.async_query_executor = :global_thread_pool
  config.hosts.clear
end
App.initialize!
App.routes.draw { %w[people#index people#later streams#show].each { |action| get action.tr("#", "/") => action } }

# In a table of its own.
class Person < ActiveRecord::Base
  self.table_name = "corkscrews_people"
  lease_connection.create_table(table_name, force: true) { |table| table.string :name }
end

# On the request's thread, and in the background.
class PeopleController < ActionController::Base
  def index
    [ENV.fetch("SECRET"), "ann", "bob"].each { |name| Person.create!(name:) && Person.where("name = '#{name}'").to_a }
    Person.lease_connection.select_all(ENV.fetch("SLOW"))
    head :ok
  end

  def later
    lists = Array.new(3) { |id| Person.where(id:).load_async }
    sleep 0.5
    render plain: lists.sum(&:size)
  end
end

# On a thread of its own.
class StreamsController < ActionController::Base
  include ActionController::Live

  def show
    4.times { |id| response.stream.write(Person.exists?(id).to_s) }
  ensure
    response.stream.close
  end
end

routes = %w[people#index people#later streams#show].to_h do |action|
  File.truncate("rails.log", 0)
  Rack::MockRequest.new(Corkscrews::Rack.new(App)).get("/#{action.tr("#", "/")}", "HTTP_ACCEPT" => "text/html")
  sleep 0.2
  [action, File.read("rails.log").scan(/\(\d+\.\dms\).*  (?:SELECT|WITH|INSERT|BEGIN|COMMIT)/i).size]
end
abort "no query ran in the background" unless routes["people#later"] == 3
File.write("truth.json", { route: "people#index", count: routes["people#index"], routes: }.to_json)
