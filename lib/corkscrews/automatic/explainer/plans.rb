# frozen_string_literal: true

module Corkscrews
  module Automatic
    class Explainer
      # The whole tables in a statement's plan. A server is asked over a connection of its own, which
      # gives up rather than wait for a lock, so no transaction of the program's is touched.
      module Plans
        # It has only the class of the driver's error, whose message can quote the statement.
        class Failure < StandardError; end

        DRIVERS = { "PG" => :postgresql, "Mysql2" => :mysql2, "Trilogy" => :trilogy, "SQLite3" => :sqlite }.freeze
        POSTGRESQL_OPTIONS = "-c lock_timeout=200 -c statement_timeout=2000 -c default_transaction_read_only=on"

        class << self
          def of(connection, sql, values)
            libraries = Watch::CLASS.bind_call(connection).ancestors.map { |kind| kind.name.to_s[/\A\w*/] }
            library = libraries.find { |name| DRIVERS.key?(name) }
            library ? __send__(DRIVERS[library], connection, sql, values) : raise(Failure, "an unknown driver")
          rescue StandardError => e
            # Anything else is another thread's interrupt.
            raise unless e.is_a?(SystemCallError) || e.is_a?(TypeError) || e.class.name.to_s.start_with?(*DRIVERS.keys)

            raise Failure, e.class.name
          end

          private

          def postgresql(connection, sql, values)
            settings = connection.conninfo_hash.compact
            own = ::PG::Connection.new(settings.merge(options: "#{settings[:options]} #{POSTGRESQL_OPTIONS}",
                                                      connect_timeout: 2))
            plan = own.exec_params("EXPLAIN #{sql}", values).column_values(0).join("\n")
            plan.scan(/Seq Scan on "?([\w.]+)/).flatten.uniq.map do |table|
              size = "SELECT greatest(reltuples::bigint, pg_relation_size(oid) / 200) FROM pg_class WHERE relname = $1"
              { table:, rows: own.exec_params(size, [table]).column_values(0).map(&:to_i).max || 0,
                sorts: plan.include?("Sort Key") }
            end
          ensure
            own&.close
          end

          def mysql2(connection, sql, values)
            own = ::Mysql2::Client.new(connection.query_options.merge(connect_timeout: 2, read_timeout: 2, as: :hash,
                                                                      symbolize_keys: false))
            own.query("SET SESSION lock_wait_timeout = 1")
            plan = values.empty? ? own.query("EXPLAIN #{sql}") : own.prepare("EXPLAIN #{sql}").execute(*values)
            mysql_scans(plan.to_a)
          ensure
            own&.close
          end

          def trilogy(connection, sql, _values)
            own = ::Trilogy.new(connection.connection_options.merge(connect_timeout: 2, read_timeout: 2))
            own.query("SET SESSION lock_wait_timeout = 1")
            mysql_scans(own.query("EXPLAIN #{sql}").each_hash.to_a)
          ensure
            own&.close
          end

          def mysql_scans(plan)
            plan.select { |step| step["type"] == "ALL" }.map do |step|
              { table: step["table"], rows: step["rows"].to_i, sorts: step["Extra"].to_s.include?("filesort") }
            end
          end

          # Another connection cannot see a database in memory, and a plan here takes no lock.
          def sqlite(connection, sql, _values)
            steps = rows(connection, "EXPLAIN QUERY PLAN #{sql}").map(&:last)
            steps.filter_map { |step| step[/\ASCAN (?:TABLE )?(\w+)(?: AS \w+)?\z/, 1] }.uniq.filter_map do |table|
              next if rows(connection, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '#{table}'").empty?

              count = rows(connection, %(SELECT count(*) FROM (SELECT 1 FROM "#{table}" LIMIT 1000000))).dig(0, 0)
              { table:, rows: count, sorts: steps.any?(/TEMP B-TREE/) }
            end
          end

          def rows(connection, sql) = connection.prepare(sql, &:to_a)
        end
      end
    end
  end
end
