# frozen_string_literal: true

# Check answers and costs on Redmine, which it sets up (PARTS=list,pieces,live,fix,cost,size,watch; REAL_SECONDS=360)
require_relative "support/redmine"

TRUTH = "#{Redmine::SCRIPTS}/truth.rb".freeze
REAL_SECONDS = Integer(ENV.fetch("REAL_SECONDS", "360"))
TWICE = %w[--method Truth.twice].freeze

def targets(*command) = Redmine.json("report", *command)[:points].first[:targets]
def at(target, speedup) = target[:curve].find { |point| point[:speedup] == speedup }

def list
  first, second = %w[first second].map { |name| Redmine.record(name, 60, "run") }
  decided = targets(first).reject { |target| target[:verdict] == "cant_tell" }
  Harness.target("suggestions with a verdict", decided.size, 10..)
  %w[query template].each { |kind| Harness.target("of kind #{kind}", decided.count { _1[:kind] == kind }, 1..) }
  decided.reject { |target| target[:kind] == "setting" }.first(5).each do |target|
    again = targets(second, *flag_for(target), "--speedup", "50").first
    gains = [target, again].map { |it| it[:replayed][:gain] }
    Harness.target("#{target[:name]}: #{gains.join(" and ")}, apart by", gains.reduce(:-).abs, ..2)
  end
end

def flag_for(target)
  case target[:kind]
  when "gc" then ["--gc"]
  when "line", "wait" then ["--#{target[:kind]}", "#{target[:file]}:#{target[:line]}"]
  when "query" then ["--query", Regexp.escape(target[:name])]
  else ["--#{target[:kind]}", target[:name]]
  end
end

# The real gain, and the second calls' share of both, since they find caches warm.
def real(piece)
  text = Redmine.serve(REAL_SECONDS, init: TRUTH, twice: piece, alternate: 0.25)
  puts text[/^#{piece}: .*/]
  text.match(/real gain (\S+) .* second calls: (\d+)%/).captures.map(&:to_f)
end

def pieces
  %w[markdown partial select decoy].select { |piece| Harness.chosen?(piece) }.each do |piece|
    file = Redmine.record(piece, 60, "run", init: TRUTH, twice: piece)
    verdict = targets(file, *TWICE, "--speedup", "50").first[:verdict] if piece == "decoy"
    next Harness.target("the decoy's verdict", verdict, "no_gain") if verdict

    gain, share = real(piece)
    piece == "select" ? check_removal(file, gain) : check_piece(piece, file, gain, share.round)
  end
end

def check_piece(piece, file, gain, speedup)
  point = at(targets(file, *TWICE, "--speedup", speedup.to_s).first, speedup)
  Harness.target("#{piece}: predicted #{point[:gain]}, off by", (point[:gain] - gain).abs, ..2)
  Harness.target("#{piece}: width of the interval", point[:high] - point[:low], ..5)
end

def check_removal(file, gain)
  half = at(targets(file, *TWICE, "--speedup", "100").first, 100)[:gain] / 2
  Harness.target("select: predicted #{half.round(1)}, off by", (half - gain).abs, ..3)
end

def live
  file = Redmine.record("live", 60, "run", *TWICE, "--speedup", "49", init: TRUTH, twice: "partial")
  target = targets(file).first
  puts "tested: #{target[:tested]}", "replayed: #{target[:replayed]}"
  Harness.target("a live experiment's lower bound", target[:tested][:low], 0.001..)
end

# The prediction for removing a method, beside the real gain from caching it.
def fix
  file = Redmine.record("fix", 60, "run", "--replay-only", route: "wiki")
  removed = at(targets(file, "--method", "ApplicationHelper#textilizable", "--speedup", "100").first, 100)
  serve = %w[/bench/serve.sh / 10]
  cached = ["env", "INIT=/bench/cache_markup.rb", *serve]
  Harness.output("#{Redmine::SCRIPTS}/inside.sh", Redmine::FOLDER, "corkscrews", "compare", "-q", *Redmine::WARM,
                 "--pairs", "4", "-o", "/out/fix.json", "--", *serve, "--", *cached, env: { "ROUTE" => "wiki" })
  real = Harness.parse(File.read(Redmine.outside("/out/fix.json")))[:points].first
  puts "predicted: #{removed}", "real: #{real}"
  Harness.target("points between the intervals", [removed[:low] - real[:high], real[:low] - removed[:high]].max, ..0)
end

def cost = Redmine.measure(*%w[bundle exec ruby -r./config/environment /bench/cost.rb])

def watch
  database = 'DATABASE_URL=postgresql://postgres@127.0.0.1:$DB_PORT/postgres exec env "$@"'
  Redmine.measure("bash", "-c", database, "bash", "APP=/usr/share/redmine", "PAGE=/issues/1",
                  "LOG=/var/log/redmine/default/development.log",
                  "SERVE=bundle exec puma -q -b tcp://127.0.0.1:$PORT", "ruby", "/opt/corkscrews/bench/watch.rb")
end

def size
  file = Redmine.record("replay", 60, "run", "--replay-only")
  Harness.target("megabytes a minute", File.size(Redmine.outside(file)) / 1e6, ..10)
  [1, 10].each do |copies|
    seconds, megabytes = Harness.report_cost([Redmine.outside(file)] * copies, "json")
    Harness.target("seconds for a report of #{copies} minutes", seconds, ..(5 * copies))
    Harness.target("megabytes for it", megabytes, ..(500 * copies))
  end
end

Redmine.set_up
Harness.run_parts(%w[list pieces live fix cost size watch]) { |part| send(part) }
