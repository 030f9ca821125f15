# frozen_string_literal: true

require_relative "../patch"

module Corkscrews
  module Automatic
    # Statements that go through Sequel, or straight to a database's driver. Each is counted once, by the
    # outermost hook that sees it.
    module Drivers
      SEQUEL = "Sequel::Database"
      # Methods in Ruby whose first argument is the statement.
      SENDERS = {
        SEQUEL => %i[log_connection_yield], "Mysql2::Client" => %i[query],
        "SQLite3::Database" => %i[execute execute2 execute_batch execute_batch2 get_first_value]
      }.freeze
      # Methods in Ruby of a prepared statement, and of its rows.
      PREPARED = { "Mysql2::Statement" => %i[execute], "SQLite3::Statement" => %i[execute execute!] }.freeze
      ROWS = { "SQLite3::ResultSet" => %i[each each_hash next] }.freeze
      # Methods in C, which no trace point can single out.
      IN_C = {
        "PG::Connection" => %i[exec query exec_params async_exec async_query async_exec_params sync_exec
                               sync_exec_params prepare exec_prepared],
        "Trilogy" => %i[query query_with_flags], "Mysql2::Client" => %i[prepare]
      }.freeze
      MOST_PREPARED = 2000

      @patches = {}
      @prepared = {}

      class << self
        def names = [SENDERS, PREPARED, ROWS, IN_C].flat_map(&:keys).uniq

        # A library above the driver tells of its own statements.
        def watch(watch, name, owner)
          return if name != SEQUEL && %w[ActiveRecord::Base Sequel::Database].any? { |library| Watch.loaded(library) }

          { SENDERS => :sent, PREPARED => :prepared, ROWS => :continued }.each do |table, kind|
            table.fetch(name, []).each do |method|
              watch.on_method(owner, method, :call, :return) { |event| follow(event, kind) }
            end
          end
          IN_C[name]&.each { |method| @patches[[owner, method]] ||= patch(owner, method) }
        end

        def release
          @patches.each_value(&:undo).clear
          @prepared.clear
        end

        private

        def follow(event, kind)
          open = Thread.current[:corkscrews_statements] ||= []
          return finish(open.pop) if event.event == :return

          open << (open.any? ? nil : start(*statement(event, kind)))
        end

        # Its text, its kind, the driver's connection and the bound values.
        def statement(event, kind)
          case kind
          when :continued then [text_of(Watch.variable(event.self, :@stmt)), kind, event.self, nil]
          when :prepared then [text_of(event.self), :sent, Watch.variable(event.self, :@connection) || event.self, nil]
          else
            is_sequel = event.method_id == :log_connection_yield
            connection, values = is_sequel ? Watch.locals(event, :conn, :args) : [event.self]
            [Watch.argument(event), kind, connection, values.is_a?(Array) ? values : []]
          end
        end

        def text_of(statement)
          @prepared.fetch(Watch.id(statement)) do
            statement.sql if Watch.class_name(statement) == "SQLite3::Statement" && !statement.closed?
          end
        end

        def start(sql, kind, connection, values)
          [sql, connection, values, Native.now] if Native.begin_query(sql, kind, Watch.class_name(connection), true)
        end

        def finish(open)
          return unless open

          Native.end_query
          sql, connection, values, began = open
          return unless values

          Queries.explainer&.consider(sql, Watch.class_name(connection), Native.now - began) do
            [connection, values]
          end
        end

        def patch(owner, method)
          Patch.new(owner, method) do |connection, (first, second), &original|
            next remember(connection, first, second, original.call) if method == :prepare

            sql = method == :exec_prepared ? @prepared[[Watch.id(connection), first]] : first
            open = start(sql, :sent, connection, second.is_a?(Array) ? second : [])
            original.call
          ensure
            finish(open)
          end
        end

        # PostgreSQL's statements go by a name, and MySQL's are objects.
        def remember(connection, first, second, result)
          @prepared.shift if @prepared.size >= MOST_PREPARED
          second ? @prepared[[Watch.id(connection), first]] = second : @prepared[Watch.id(result)] = first
          result
        end
      end
    end
  end
end
