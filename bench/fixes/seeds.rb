# frozen_string_literal: true

require "tmpdir"

folder = Dir.mktmpdir
at_exit { FileUtils.remove_entry(folder) }
ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL", "sqlite3:#{folder}/library.db"))
ActiveRecord::Base.with_connection do |database|
  database.create_table(:authors, force: true) { |table| table.string :name }
  database.create_table(:books, force: true) { |table| table.string(:title) && table.references(:author) }
  database.create_table(:reviews, force: true) { |table| table.text(:text) && table.references(:book) }
  database.create_table(:loans, force: true) { |table| table.integer :member_id }
  database.create_table(:indexed_loans, force: true) { |table| table.references :member }
end
Author.insert_all(Array.new(100) { |number| { name: "Author #{number}" } })
Book.insert_all(Array.new(420) { |number| { title: "Book #{number}", author_id: (number % 100) + 1 } })
Review.insert_all(Array.new(5040) { |number| { text: "Review #{number}", book_id: (number % 420) + 1 } })
[Loan, IndexedLoan].product([*0...10]) { |kind, _| kind.insert_all(Array.new(5000) { |number| { member_id: number } }) }
Library::Application.executor.to_run { ActiveRecord::Base.connection_pool.enable_query_cache! }
Library::Application.executor.to_complete do
  pool = ActiveRecord::Base.connection_pool
  pool.clear_query_cache || pool.release_connection
end
