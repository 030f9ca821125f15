//! A comparison in sentences and tables, for text and Markdown alike.

use crate::Nanos;
use crate::analysis::compare::{Change, Ending, Gate, Measure, Moved, Outcome, PointChange, RouteChange, Verdict};
use crate::model::tuning::CLEAR_MARGIN;
use crate::model::{Point, PointType};
use crate::words::{self, counted, duration};

const MOST_ROWS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Better,
    Neutral,
    Worse,
}

/// The last cell of a row names it.
pub struct Table {
    pub title: String,
    pub headings: Vec<&'static str>,
    pub rows: Vec<(Tone, Vec<String>)>,
    /// Its rows are named by the program.
    pub names_code: bool,
}

pub struct Document<'a> {
    pub title: String,
    pub answer: (Tone, String),
    pub gates: Vec<(Tone, String)>,
    /// How the figures were had.
    pub method: String,
    pub tables: Vec<Table>,
    pub warnings: &'a [String],
}

impl<'a> Document<'a> {
    pub fn of(outcome: &'a Outcome) -> Self {
        let title = |base| format!("Comparison of {base} with the working tree");
        let mut tables = vec![methods(outcome)];
        if outcome.per != "run" {
            let each = outcome.measures.iter().filter(|it| it.name != Measure::PeakMemory);
            let mut each = measures(format!("For each {}", outcome.per), each);
            each.rows.extend(queries(outcome));
            tables.extend([each, routes(outcome)]);
        }
        tables.extend([measures("Whole run".into(), outcome.whole_run.iter()), points(outcome)]);
        if outcome.per == "run" {
            let rows = queries(outcome).into_iter().collect();
            tables.push(Table { rows, ..measures("For each request, job or example".into(), [].iter()) });
        }
        tables.retain(|table| !table.rows.is_empty());
        Self {
            title: outcome.base.as_ref().map_or_else(|| "Comparison".into(), title),
            answer: answer(outcome),
            gates: outcome.gates.iter().map(|it| gate(it, outcome)).collect(),
            method: method(outcome),
            tables,
            warnings: &outcome.warnings,
        }
    }
}

/// Why the gate fails, if it does.
pub fn failure(outcome: &Outcome) -> Option<String> {
    let failed = outcome.gates.iter().filter(|it| it.verdict == Verdict::Fail);
    let reason = |gate: &Gate| {
        let (it, name) = (outcome.measure(gate.name)?, label(gate.name));
        Some(format!("{name} grew by {:.1}% {}, past the threshold of {}%", it.change, interval(it), gate.threshold))
    };
    Some(words::list(failed.filter_map(reason))).filter(|it| !it.is_empty())
}

fn label(measure: Measure) -> &'static str {
    match measure {
        Measure::Wall => "wall time",
        Measure::Cpu => "CPU time",
        Measure::PeakMemory => "peak memory",
        other => other.key(),
    }
}

fn percent(change: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{:+.1}%", (change * 10.0).round() / 10.0 + 0.0)
}

fn interval(it: &Change) -> String {
    format!("({} to {})", percent(it.low), percent(it.high))
}

/// By the interval of a cost's change. What rounds to nothing is neutral.
fn tone(low: f64, high: f64) -> Tone {
    match () {
        () if low > 0.0 && high >= 0.05 => Tone::Worse,
        () if high < 0.0 && low <= -0.05 => Tone::Better,
        () => Tone::Neutral,
    }
}

fn answer(outcome: &Outcome) -> (Tone, String) {
    let Some(it) = outcome.measure(outcome.time) else {
        return (Tone::Neutral, "Can't tell: too few pairs measured the same work.".into());
    };
    let verdict = match tone(it.low, it.high) {
        Tone::Worse => "Slower",
        Tone::Better => "Faster",
        Tone::Neutral => "Can't tell them apart",
    };
    let per = if outcome.per == "run" { String::new() } else { format!(" for each {}", outcome.per) };
    (tone(it.low, it.high), format!("{verdict}: {} {}{per} {}", percent(it.change), label(it.name), interval(it)))
}

fn gate(gate: &Gate, outcome: &Outcome) -> (Tone, String) {
    let (name, limit) = (label(gate.name), gate.threshold);
    let change = outcome.measure(gate.name).map(|it| format!(" {}", interval(it))).unwrap_or_default();
    match gate.verdict {
        Verdict::Fail => (Tone::Worse, format!("Fails: {name} grew by more than {limit}%{change}.")),
        Verdict::Pass => (Tone::Better, format!("Passes: {name} grew by no more than {limit}%{change}.")),
        Verdict::CantTell => {
            (Tone::Neutral, format!("Passes, but can't tell whether {name} grew by more than {limit}%{change}."))
        }
    }
}

fn method(outcome: &Outcome) -> String {
    let how = if outcome.together { "together on one core" } else { "one after the other" };
    let ending = match outcome.ending {
        Ending::Clear => ", until the answer was clear",
        Ending::Budget => ", until the budget ran out",
        Ending::Interrupted => ", until it was interrupted",
        Ending::Pairs => "",
    };
    let is_vague = |it: &Change| !it.is_known() && it.high - it.change > CLEAR_MARGIN;
    let is_open =
        outcome.measure(outcome.time).is_none_or(is_vague) || outcome.gates.iter().any(|it| !it.verdict.is_known());
    let more = if outcome.ending == Ending::Pairs { "more --pairs" } else { "a larger --budget" };
    let advice = match outcome.together {
        _ if !is_open => String::new(),
        true => format!(" For a narrower interval, try {more}."),
        false => format!(" For a narrower interval, try {more}, or --together if the variants can run at once."),
    };
    format!("{} of runs, {how}{ending}.{advice}", counted(outcome.pairs as u64, "pair"))
}

fn row(it: &Change, name: &str) -> (Tone, Vec<String>) {
    let amount = |amount: i64| match it.name {
        Measure::Wall | Measure::Cpu => duration(amount),
        Measure::PeakMemory => words::bytes(amount.unsigned_abs()),
        _ => words::count(amount.unsigned_abs()),
    };
    (tone(it.low, it.high), vec![amount(it.before), amount(it.after), percent(it.change), interval(it), name.into()])
}

fn table(title: String, name: &'static str, rows: impl Iterator<Item = (Tone, Vec<String>)>) -> Table {
    let headings = vec!["Before", "After", "Change", "Interval", name];
    Table { title, headings, rows: rows.take(MOST_ROWS).collect(), names_code: true }
}

fn measures<'a>(title: String, changes: impl Iterator<Item = &'a Change>) -> Table {
    Table { names_code: false, ..table(title, "Measure", changes.map(|it| row(it, label(it.name)))) }
}

fn queries(outcome: &Outcome) -> Option<(Tone, Vec<String>)> {
    let it = outcome.per_request.iter().find(|it| it.name == "queries")?;
    let change = Change { name: Measure::Queries, before: 0, after: 0, change: -it.gain, low: -it.high, high: -it.low };
    let (tone, mut cells) = row(&change, label(Measure::Queries));
    (cells[0], cells[1]) = (format!("{:.1}", it.before), format!("{:.1}", it.after));
    Some((tone, cells))
}

fn routes(outcome: &Outcome) -> Table {
    let route = |route: &RouteChange| {
        let name = if route.name.is_empty() { "(no route)" } else { &route.name };
        route.measures.iter().find(|it| it.name == outcome.time).map(|it| row(it, name))
    };
    let rows = outcome.routes.iter().filter(|_| outcome.routes.len() > 1).filter_map(route);
    let (by, heading) = if outcome.per == "job" { ("class", "Class") } else { ("route", "Route") };
    table(format!("By {by}, in {}", label(outcome.time)), heading, rows)
}

/// On a shared core each goes at about half its pace, which would mislead.
fn points(outcome: &Outcome) -> Table {
    let point = |it: &PointChange| {
        let pace = |time: Nanos| match it.point.kind {
            PointType::Throughput => format!("{:.1}/s", 1e9 / time.max(1) as f64),
            PointType::Latency => duration(time),
        };
        let (change, range) = (words::change(&it.point, it.gain), words::interval(&it.point, it.low, it.high));
        (tone(-it.high, -it.low), vec![pace(it.before_ns), pace(it.after_ns), change, range, it.point.title()])
    };
    let is_shown = |it: &&PointChange| !outcome.together && !it.point.is_part() && it.point != Point::whole_run();
    table("Progress".into(), "Point", outcome.points.iter().filter(is_shown).map(point))
}

fn methods(outcome: &Outcome) -> Table {
    let signed = |time: Nanos| format!("{}{}", if time > 0 { "+" } else { "" }, duration(time));
    let method = |it: &Moved| {
        let file = it.file.as_ref().filter(|file| !it.name.contains(*file)).map(|file| format!("  {file}"));
        let cells = vec![
            duration(it.before_ns),
            duration(it.after_ns),
            signed(it.after_ns - it.before_ns),
            format!("({} to {})", signed(it.low_ns), signed(it.high_ns)),
            format!("{}{}", it.name, file.unwrap_or_default()),
        ];
        (tone(it.low_ns as f64, it.high_ns as f64), cells)
    };
    let title = format!("Methods that moved, with what they call, for each {}", outcome.per);
    table(title, "Method", outcome.methods.iter().map(method))
}
