# frozen_string_literal: true

# A Rails application in development mode, which loads and reloads its code. /books has an N+1.
# /books/1 takes 20 ms in its controller, and 30 ms in its view beside a query of 40 ms.
module DevelopmentApp
  CONTROLLER = <<~RUBY
    class BooksController < ActionController::Base
      def index
        @books = Book.order(:id).limit(12)
      end

      def show
        Book.lease_connection.raw_connection.create_function("nap", 0) { sleep 0.04 }
        sleep 0.02
      end
    end
  RUBY

  FILES = {
    "config.ru" => <<~RUBY,
      Object.define_method(:gem) { |*| nil } # Unpacked packages are on the load path, but are no installed gems.
      %w[rails action_controller/railtie action_view/railtie active_record/railtie].each { |name| require name }
      class Library < Rails::Application
        config.load_defaults 7.2
        config.root = __dir__
        config.enable_reloading = true
        config.eager_load = false
        config.secret_key_base = "0" * 64
      end
      Library.initialize!
      ActiveRecord::Base.with_connection do |database|
        database.create_table(:authors, force: true) { |table| table.string :name }
        database.create_table(:books, force: true) { |table| table.string(:title) && table.references(:author) }
        12.times { |id| database.execute("INSERT INTO authors VALUES (\#{id}, 'A')") }
        12.times { |id| database.execute("INSERT INTO books VALUES (\#{id}, 'B', \#{id})") }
      end
      run Library
    RUBY
    "config/database.yml" => "development: { adapter: sqlite3, database: library.db }",
    "config/routes.rb" => "Rails.application.routes.draw { resources :books, only: %i[index show] }",
    "app/models/author.rb" => "class Author < ActiveRecord::Base; end",
    "app/models/book.rb" => "class Book < ActiveRecord::Base\n  belongs_to :author\nend\n",
    # Without its extension, the library that Puma's reactor uses spins.
    "config/puma.rb" => "queue_requests false",
    "app/views/books/show.html.erb" => "<% sleep 0.03 %>\n<% Book.lease_connection.select_all('SELECT nap()') %>\n",
    "app/controllers/books_controller.rb" => CONTROLLER,
    "app/views/books/index.html.erb" => "<% @books.each do |book| %>\n  <%= render book %>\n<% end %>\n",
    "app/views/books/_book.html.erb" => "<p>\n  <%= book.title %>, by <%= book.author.name %>\n</p>\n"
  }.freeze

  # Puma says on standard output which port it took.
  SERVER = ["ruby", "-rpuma/cli", "-e", "$stdout.sync = true; Puma::CLI.new(%w[-b tcp://127.0.0.1:0]).run"].freeze
end
