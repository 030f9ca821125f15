# frozen_string_literal: true

# One request through Sequel, with the number of lines in its log. The driver loads first, as under Bundler.

driver, url = ARGV
[driver, "json", "logger", "sequel", "stringio"].each { |library| require library }

database = url ? Sequel.connect(url.sub(/\A\w+/, driver.sub("pg", "postgres"))) : Sequel.sqlite
database.create_table(:people, temp: true) { String :name }
people = database[:people]
database.loggers << Logger.new(log = StringIO.new)

app = lambda do |_env|
  database.transaction { [ENV.fetch("SECRET"), "ann", "bob"].each { |name| people.insert(name:) } }
  people.each { |person| people.first(name: person[:name]) }
  # With no profiler too, mysql2 fails on Sequel's prepared statements when it is built for MariaDB.
  people.where(Sequel[:name] > :$name).call(:select, name: ENV.fetch("SECRET")) unless driver == "mysql2"
  database[ENV.fetch("SLOW")].all
  begin
    people.get(:nothing)
  rescue Sequel::DatabaseError
    [200, {}, []]
  end
end
Corkscrews::Rack.new(app).call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/")
File.write("truth.json", { route: "GET /", count: log.string.scan(/^[IE], /).size }.to_json)
