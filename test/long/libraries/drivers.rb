# frozen_string_literal: true

# One request that uses a driver in each of its ways, with the driver's or the server's own count.

%w[json uri].each { |library| require library }
require ARGV.first

TABLE = "CREATE TEMPORARY TABLE people (name varchar(20))"
FIND = "SELECT name FROM people WHERE name = '%s'"
NAMES = [ENV.fetch("SECRET"), "ann", "bob"].freeze

def request(&work)
  Corkscrews::Rack.new(->(_) { [200, {}, []].tap { work.call } }).call("REQUEST_METHOD" => "GET", "PATH_INFO" => "/")
end

def failing
  yield "SELECT nothing FROM people"
rescue StandardError
  nil
end

def sqlite3
  count = 0
  database = SQLite3::Database.new(":memory:").tap { _1.execute(TABLE) }
  early = database.prepare("SELECT 1")
  database.trace { count += 1 }
  request do
    database.transaction { database.prepare("INSERT INTO people VALUES (?)") { |it| NAMES.each { it.execute(_1) } } }
    database.execute("SELECT name FROM people") { |(name)| database.get_first_value(FIND % name) }
    database.query(ENV.fetch("SLOW"), &:to_a)
    [database.execute2("SELECT 2 AS two"), database.execute_batch("DELETE FROM people"), early.execute!]
  end
  count
end

def pg
  database = PG.connect(ARGV.last).tap { _1.exec(TABLE) }
  File.open("protocol.log", "w") do |log|
    database.trace(log)
    request { use_pg(database) }
    database.untrace
  end
  File.read("protocol.log").scan(/\tF\t\d+\t(?:Query|Execute)\t/).size
end

def use_pg(database)
  database.prepare("add", "INSERT INTO people VALUES ($1)")
  database.transaction { NAMES.each { |name| database.exec_prepared("add", [name]) } }
  database.exec("SELECT name FROM people") { |rows| rows.each_row { |(name)| database.query(FIND % name) } }
  database.exec_params("SELECT $1::text", [ENV.fetch("SECRET")])
  database.sync_exec("SELECT 2")
  database.exec(ENV.fetch("SLOW"))
  failing { |sql| database.async_exec(sql) }
end

# The server counts the question itself.
def mysql(database)
  questions = -> { database.query("SHOW SESSION STATUS LIKE 'Questions'").to_a.dig(0, 1).to_i }
  database.query(TABLE)
  before = questions.call
  request do
    NAMES.each { |name| ["INSERT INTO people VALUES ('#{name}')", FIND % name].each { |sql| database.query(sql) } }
    failing { |sql| database.query(sql) }
    database.query(ENV.fetch("SLOW"))
    yield database
  end
  questions.call - before - 1
end

def settings
  url = URI(ARGV.last)
  { host: url.host, port: url.port, username: url.user, password: url.password, database: url.path[1..] }.compact
end

def mysql2 = mysql(Mysql2::Client.new(**settings, as: :array)) { _1.prepare("SELECT ?").execute(ENV.fetch("SECRET")) }

def trilogy = mysql(Trilogy.new(settings)) { _1.query_with_flags("SELECT 2", _1.query_flags) }

File.write("truth.json", { route: "GET /", count: send(ARGV.first) }.to_json)
