# frozen_string_literal: true

require_relative "development_app"

# A small Rails application, with each script and task that the guides name.
module GuideProject
  BOOT, SEEDS = DevelopmentApp::FILES.fetch("config.ru").split("Library.initialize!\n")
  WORK = "2_000_000.times { nil }"
  FILES = DevelopmentApp::FILES.merge(
    "config/application.rb" => BOOT.sub("__dir__", "File.dirname(__dir__)"),
    "config/environment.rb" => "require_relative 'application'\nLibrary.initialize!\n#{SEEDS.sub("run Library", "")}",
    "config.ru" => "require_relative 'config/environment'\nrun Library",
    "config/puma.rb" => "queue_requests false\nbind \"tcp://127.0.0.1:\#{ENV['PORT']}\"",
    "config/database.yml" => %w[development production].map { <<~YAML }.join,
      #{_1}: { adapter: sqlite3, database: "<%= ENV.fetch('TMPDIR', '.') %>/library.db" }
    YAML
    "config/routes.rb" => "Rails.application.routes.draw { %w[/ /issues].each { get _1 => 'books#index' } }",
    "app/helpers/application_helper.rb" => "module ApplicationHelper\n  def textilizable = 50_000.times { nil }\nend",
    "app/views/books/_book.html.erb" => "<%= book.author.name %> <% textilizable if book.id == 1 %>",
    "app/controllers/books_controller.rb" => DevelopmentApp::CONTROLLER.sub("\n", "\n  helper ApplicationHelper\n"),
    "bin/rails" => "#!/usr/bin/env ruby\nAPP_PATH = File.expand_path('../config/application', __dir__)\n" \
                   "def gem(*) = nil\nrequire 'rails/commands'",
    "tools/puma" => "#!/usr/bin/env ruby\nrequire 'puma/cli'\nPuma::CLI.new(ARGV).run",
    "tools/rspec" => "#!/usr/bin/env ruby\nrequire 'rspec/core'\nRSpec::Core::Runner.invoke",
    "spec/work_spec.rb" => "RSpec.describe('work') { 20.times { it(_1.to_s) { sleep 0.01 } } }",
    "lib/shop.rb" => "# A shop.\nclass Shop; end",
    "Gemfile" => "%w[racc base64 bigdecimal drb mutex_m].each { gem _1 }",
    ".gitignore" => "log\ntmp\n*.cork*\n*.db*",
    "leak.rb" => "LEAK = []\n300.times { (LEAK << 'x' * 40_000) && sleep(0.01) }",
    "import.rb" => WORK, "old.rb" => WORK, "new.rb" => "#{WORK}\n#{WORK}"
  ).freeze
end
