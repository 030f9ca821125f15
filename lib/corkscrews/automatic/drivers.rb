# frozen_string_literal: true

require_relative "../patch"
require_relative "drivers/prepared"
require_relative "explainer"

module Corkscrews
  module Automatic
    # Statements that go through Sequel, or straight to a database's driver. Where Sequel or Active
    # Record is loaded, only the statements that it tells of count.
    module Drivers
      SEQUEL = "Sequel::Database"
      ABOVE = ["ActiveRecord", SEQUEL].freeze
      # Methods in Ruby that take a statement, that run a prepared one, and that read more of its rows.
      IN_RUBY = {
        SEQUEL => { log_connection_yield: :logged }, "Mysql2::Client" => { query: :sent },
        "Mysql2::Statement" => { execute: :prepared },
        "SQLite3::Database" => { execute: :sent, execute_batch: :sent, execute_batch2: :sent },
        "SQLite3::Statement" => { execute: :prepared, each: :rows },
        "SQLite3::ResultSet" => { each: :rows, each_hash: :rows, next: :rows }
      }.freeze
      # Methods in C, which no trace point can single out.
      IN_C = {
        "PG::Connection" => %w[exec query exec_params prepare exec_prepared].product(["", "async_", "sync_"])
                                                                            .map { |name, way| :"#{way}#{name}" },
        "Trilogy" => %i[query], "Mysql2::Client" => %i[prepare], "SQLite3::Statement" => %i[initialize]
      }.freeze

      @patches = {}

      class << self
        def names = ABOVE | IN_RUBY.keys | IN_C.keys

        def watch(watch, name, owner)
          release if (@is_covered = ABOVE.any? { |library| Watch.loaded(library) })
          return if @is_covered && name != SEQUEL

          IN_RUBY[name]&.each { |method, kind| watch.on_method(owner, method, :call, :return) { follow(_1, kind) } }
          IN_C[name]&.each { |method| patch(owner, method) }
        end

        def release
          @patches.each_value(&:undo).clear
          Prepared.clear
        end

        private

        def follow(event, kind)
          return if @is_covered && kind != :logged

          event.event == :call ? start(*statement(event, kind)) : finish
        end

        # Its text, its kind, the driver's connection and the bound values.
        def statement(event, kind)
          case kind
          when :sent then [Watch.argument(event), :sent, event.self, []]
          when :prepared then [Prepared.text(event.self), :sent, event.self, nil]
          when :rows then [Prepared.text(Native.variable(event.self, :@stmt) || event.self), :continued, event.self,
                           nil]
          else
            connection, values = Watch.locals(event, :conn, :args)
            [Watch.argument(event), :sent, connection, values.is_a?(Array) ? values : []]
          end
        end

        # A block that takes the rows of one statement can send others. One wrapper can also call another.
        def start(sql, kind, connection, values)
          is_new = !sendings.last&.first.equal?(sql) && !Explainer.asking?
          began = Native.now if is_new && Native.begin_driver_query(sql, kind == :continued, connection)
          sendings << [sql, connection, values, began]
        end

        def finish
          sql, connection, values, began = sendings.pop
          return unless began

          Native.end_query
          return unless values

          Queries.explainer&.consider(sql, Native.name_of_class(connection), Native.now - began) do
            [connection, values]
          end
        end

        def sendings
          round, open = Thread.current[:corkscrews_statements]
          round == Automatic.round ? open : (Thread.current[:corkscrews_statements] = [Automatic.round, []]).last
        end

        # A class can be opened before its extension is loaded.
        def patch(owner, method)
          return unless Watch.method_in(owner, method)

          @patches[[owner, method]] ||= Patch.new(owner, method) do |receiver, arguments, &original|
            next send_through(receiver, method, *arguments, &original) unless method.end_with?("prepare", "initialize")

            original.call.tap { |result| Prepared.note(receiver, method, arguments, result) }
          end
        end

        def send_through(connection, method, first = nil, values = nil, *)
          sql = method.end_with?("exec_prepared") ? Prepared.text(connection, first) : first
          open = start(sql, :sent, connection, values.is_a?(Array) ? values : [])
          yield
        ensure
          finish if open
        end
      end
    end
  end
end
