# frozen_string_literal: true

require "test_helper"

# A small real Rails application, with no change to its code.
class RailsTest < CorkscrewsTest
  APP = <<~'RUBY'
    def gem(*) = nil # Unpacked packages are on the load path, but are no installed gems.
    %w[rails action_controller/railtie active_record].each { |library| require library }
    class Shop < Rails::Application
      config.root = __dir__
      config.eager_load = false
      config.secret_key_base = "0" * 64
      config.logger = Logger.new(nil)
      config.hosts.clear
    end
    Shop.initialize!
    Shop.routes.draw { get "/orders" => "orders#index" }
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "shop.db")
    ActiveRecord::Base.lease_connection.create_table(:orders) { |table| table.string :note }
    class Order < ActiveRecord::Base; end
    8.times { Order.create! }
    class OrdersController < ActionController::Base
      def index = respond_to { |format| format.html && format.json { render json: [] } }
    end
    app = Corkscrews::Rack.new(Shop)
    deadline = Time.now + 4
    while Time.now < deadline
      %w[/orders /orders.json].each { |path| app.call(Rack::MockRequest.env_for(path)).last.then { _1.try(:close) } }
    end
  RUBY
  ROW = %(<%= Order.where("note = '\#{"se" + "cret"}' OR id = \#{id}").count %><% 20_000.times { |n| n * n } %>)

  def test_queries_templates_routes_and_an_n_plus_one_are_named_and_no_literal_is_kept
    report = record_rails("run", "--replay-only")
    targets = report[:points].first[:targets]
    assert_match(%r{app/views/orders/_row.html.erb}, targets.first.values_at(:name, :file).join(" "))
    template = json("profile.cork", "--template", "orders/_row.html.erb").dig(:points, 0, :targets, 0)
    assert_equal %w[template replay], [template[:kind], template.dig(:curve, 0, :evidence)]
    # A busy machine withholds the verdict.
    assert_operator template.dig(:curve, 0, :low), :>, 0
    repeated = report[:repeated_queries].first
    assert_equal [%(SELECT COUNT(*) FROM "orders" WHERE (note = ? OR id = ?)), 8],
                 repeated.values_at(:name, :per_request)
    assert_empty ["requests: orders#index", "requests: orders#index.json"] - report[:points].map { _1[:name] }
    assert_equal "query", json("profile.cork", "--query", "COUNT").dig(:points, 0, :targets, 0, :kind)
    refute_includes contents, "secret'"
  end

  def test_samples_give_figures_for_each_request
    rows = record_rails("sample")[:per_request].to_h { |row| [row[:name], row[:queries].round] }
    assert_equal [8, 0], rows.values_at("orders#index", "orders#index.json")
  end

  private

  def record_rails(*flags)
    write("app/views/orders/index.html.erb", '<% 8.times do |id| %><%= render "row", id: id %><% end %>')
    write("app/views/orders/_row.html.erb", ROW)
    succeed(File.join(ROOT, "bin/with-servers"), "corkscrews", *flags, "-q", "--", "ruby", write("app.rb", APP),
            env: { "RAILS_ENV" => "production" }, patience: 600)
    json
  end
end
