# frozen_string_literal: true

# Really make the fixes that a report names, and compare the gains (PARTS=planted,redmine; REAL_SECONDS=20)
require_relative "support/programs"
require_relative "support/redmine"

REAL_SECONDS = Integer(ENV.fetch("REAL_SECONDS", "20"))
APP = File.join(__dir__, "fixes")
PORT = ENV.fetch("PORT", "17391")
SERVE = ["ruby", "-rpuma/cli", "-e", "Puma::CLI.new(%w[-s -t 2:2 -b tcp://127.0.0.1:#{PORT}]).run"].freeze
# By the name that makes it in the application: its kind, and a part of the name that the report should give.
PLANTED = { "batch" => %w[batch author], "memoize" => %w[memoize Rates.for], "cache" => %w[cache Shelves.tree],
            "partial" => %w[cache _menu], "drop_preload" => %w[drop_preload reviews],
            "index" => %w[index loans] }.freeze
KNOWN_IN_REDMINE = %w[GroupBuiltin.load_instance Issue.visible_condition IconsHelper#sprite_icon Query#group_by_column
                      Wiki#find_page TimeEntry.visible_condition].freeze

def load_for(seconds) = "wrk -t1 -c4 -d#{seconds} -s routes.lua http://127.0.0.1:#{PORT}/ >/dev/null"

def with_servers(*command, **env)
  Dir.chdir(APP) do
    Harness.output("#{Harness::ROOT}/bin/with-servers", *command,
                   env: { "RAILS_ENV" => "production", **env.transform_keys(&:to_s) })
  end
end

def real_gains
  script = "\"$@\" & until curl -s --noproxy '*' -o /dev/null http://127.0.0.1:#{PORT}/books; do sleep 0.2; done; " \
           "#{load_for(3 * REAL_SECONDS)}; kill $!; wait"
  with_servers("sh", "-c", script, "sh", *SERVE, MEASURE: "1").scan(/(\w+): real gain (\S+)/).to_h
end

def planted_fixes
  Dir.mktmpdir do |folder|
    with_servers("corkscrews", "run", "-q", "--explain", "-o", "#{folder}/a.cork", "--load", load_for(20), "--", *SERVE)
    Programs.report("#{folder}/a.cork")[:fixes]
  end
end

def planted
  fixes = planted_fixes
  gains = real_gains
  PLANTED.each do |name, (kind, part)|
    fix = fixes.delete(fixes.find { _1[:kind] == kind && _1[:name].include?(part) })
    real = Float(gains.fetch(name))
    text = format("%s: predicted %s, real %.1f, off by", name, fix ? fix[:gain].round(1) : "nothing", real)
    Harness.target(text, fix ? (fix[:gain] - real).abs : Float::INFINITY, ..3)
  end
  Harness.target("others named", fixes.map { _1[:name] }, [])
end

def redmine
  Redmine.set_up
  report = Redmine.json("report", Redmine.record("fixes", 60, "run"))
  report[:fixes].each { puts format("  %5.1f (%.1f to %.1f) %s %s", *_1.values_at(:gain, :low, :high, :kind, :name)) }
  Harness.target("of the six known methods, named", (report[:fixes].map { _1[:name] } & KNOWN_IN_REDMINE).size, 4..)
  made, others = report[:fixes].partition { maker(_1) }
  puts "not made: #{others.map { _1[:name][0, 40] }}"
  check_groups(made, report.dig(:fixes_together, :gain))
end

# How bench/redmine/fixes.rb knows it.
def maker(fix)
  return "batch:links" if fix[:kind] == "batch" && fix[:name].start_with?('SELECT "issues".*')

  "#{fix[:kind]}:#{fix[:name]}" if fix[:name].match?(/\A[A-Z][\w:]*[#.]\S+\z/) && fix[:kind] != "drop_preload"
end

# Each is too small to measure alone.
def check_groups(fixes, together)
  text = Redmine.serve(10 * REAL_SECONDS, init: "#{Redmine::SCRIPTS}/fixes.rb", threads: 1, connections: 1,
                                          fixes: fixes.map { maker(_1) }.join(" "))
  batches, memos = fixes.partition { _1[:kind] == "batch" }.map { |group| group.sum { _1[:gain] } }
  { memos:, batches:, all: together }.each do |group, predicted|
    real, error = text.match(/^#{group}: real gain (\S+) \+- (\S+)/)&.captures&.map(&:to_f) || abort(text)
    Harness.target("#{group}: predicted #{predicted.round(1)}, real #{real} ± #{error}, percent off",
                   100 * ((predicted / real) - 1).abs, ..33)
    Harness.target("their real gain", real, 10..) if group == :all
  end
  Harness.target("pages that a fix changed", text[/pages that changed:(.*)/, 1].split, [])
end

Harness.run_parts(%w[planted redmine]) { |part| send(part) }
