# frozen_string_literal: true

require_relative "explainer/plans"

module Corkscrews
  module Automatic
    # `--explain`: asks the database for the plans of the dearest reads, once each.
    class Explainer
      # In seconds: for one read, and for all reads of one statement.
      SLOW = 0.0003
      DEAR = 0.02
      MOST = 30
      MOST_COUNTED = 2000
      READ = %r{\A\s*(?:/\*.*?\*/\s*)*(?:SELECT|WITH)\b}imn

      # Its own statements are not the program's.
      def self.asking? = Thread.current[:corkscrews_explaining] == true

      def initialize
        @times = Hash.new(0)
        @explained = 0
      end

      # After a statement that took `time`. The block gives the driver's connection, and the bound values.
      def consider(sql, adapter, time)
        return unless time >= SLOW && @explained < MOST && @times.size < MOST_COUNTED && single_read?(sql)

        statement = Native.fingerprint(sql, adapter)
        return if (@times[statement] += time) < DEAR

        @times[statement] = -Float::INFINITY
        @explained += 1
        explain(statement, sql, *yield)
      end

      private

      # A second statement after the first would be run.
      def single_read?(sql) = sql.b.match?(READ) && !sql.b.rstrip.chomp(";").include?(";")

      def explain(statement, sql, connection, values)
        Thread.current[:corkscrews_explaining] = true
        Plans.of(connection, sql, values).each { |scan| Native.note_scan({ statement:, **scan }) }
      rescue Plans::Failure => e
        Native.note("--explain could not get a plan (#{e.message}).")
      ensure
        Thread.current[:corkscrews_explaining] = nil
      end
    end
  end
end
