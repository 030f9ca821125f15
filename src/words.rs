//! Numbers, paths and names as people read them.

use crate::model::naming::short_path;
use crate::model::{Frame, Point, PointType, Target};
use crate::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// Escapes control characters, so that a name cannot drive the terminal or break a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        // The others break lines, or reverse the text after them.
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn location(file: &str, line: u32, directory: &str) -> String {
    format!("{}:{line}", printable(short_path(file, directory)))
}

pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// "1 visit", "2,000 visits".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {}", count(number), if number == 1 { noun.into() } else { plural(noun) })
}

fn plural(noun: &str) -> String {
    match noun.strip_suffix("ry") {
        Some(stem) => format!("{stem}ries"),
        None => format!("{noun}{}", if noun.ends_with('s') { "es" } else { "s" }),
    }
}

/// Three significant digits.
pub fn duration(time: Nanos) -> String {
    let units = [(SECOND, "s"), (MILLISECOND, "ms"), (MICROSECOND, "µs")];
    let Some((unit, name)) = units.into_iter().find(|(unit, _)| time.unsigned_abs() >= *unit as u64) else {
        return format!("{time} ns");
    };
    let value = time as f64 / unit as f64;
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$} {name}")
}

/// A gain as the change in percent that users would see: more throughput, or less time. `None` where it has no bound.
pub fn seen_change(kind: PointType, gain: f64) -> Option<f64> {
    match kind {
        PointType::Throughput => (gain < 99.0).then(|| 100.0 * gain / (100.0 - gain)),
        PointType::Latency => Some(-gain),
    }
}

pub fn change(point: &Point, gain: f64) -> String {
    seen_change(point.kind, gain).map_or_else(|| "any".into(), signed_percent)
}

pub fn signed_percent(percent: f64) -> String {
    // Adding zero turns -0 into 0.
    let tenths = (percent * 10.0).round() / 10.0 + 0.0;
    if tenths != 0.0 && tenths.abs() < 9.95 {
        format!("{tenths:+.1}%")
    } else {
        format!("{:+.0}%", percent.round() + 0.0)
    }
}

/// The range of `change`, lowest first.
pub fn interval(point: &Point, low: f64, high: f64) -> String {
    let (low, high) = (change(point, low), change(point, high));
    match point.kind {
        PointType::Throughput => format!("({low} to {high})"),
        PointType::Latency => format!("({high} to {low})"),
    }
}

/// As a hash's key in Ruby.
pub fn key(parts: &[impl AsRef<str>]) -> String {
    let text = parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if parts.len() == 1 { text } else { format!("[{text}]") }
}

/// "a", "a and b", "a, b and c".
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items: Vec<_> = items.into_iter().map(|it| it.as_ref().to_owned()).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

pub fn bytes(size: u64) -> String {
    match size {
        0..1024 => format!("{size} B"),
        1024..0x10_0000 => format!("{:.1} KB", size as f64 / 1024.0),
        _ => format!("{:.1} MB", size as f64 / f64::from(1 << 20)),
    }
}

/// What one visit to the point is called.
pub fn visit(point: &Point) -> &str {
    if let Some((whole, _)) = point.name.split_once("s: ").filter(|_| point.is_part()) {
        return whole;
    }
    let is_noun = point.name.chars().all(char::is_alphabetic) && !["default", ""].contains(&point.name.as_str());
    let singular = point.name.strip_suffix('s').filter(|stem| !stem.ends_with(['s', 'u']));
    if is_noun { singular.unwrap_or(&point.name) } else { "visit" }
}

/// What `change` is a change in.
pub fn unit(point: &Point) -> String {
    match point.kind {
        PointType::Latency if *point == Point::whole_run() => "run time".into(),
        PointType::Latency => "latency".into(),
        PointType::Throughput => format!("{}/s", plural(visit(point))),
    }
}

pub fn target(target: &Target, directory: &str) -> String {
    match target {
        Target::Line { file, line } => location(file, *line, directory),
        Target::Wait { file, line } | Target::Call { file, line } => {
            format!("the wait at {}", location(file, *line, directory))
        }
        Target::Method { name } | Target::Template { name } => match name.strip_prefix("<top ") {
            Some(file) => format!("loading {}", printable(file.trim_end_matches('>'))),
            None if Frame::synthetic(name).as_section().is_some() => format!("the {}", printable(name)),
            None => printable(name),
        },
        Target::Query { name, is_pattern: true } => format!("the queries that match {}", printable(name)),
        Target::Query { name, .. } => format!("the query {}", printable(&short_sql(name))),
        Target::Gc | Target::Threads { .. } | Target::Control => target.label(),
    }
}

/// Lists of columns say little, and hide the table and the condition.
pub fn short_sql(sql: &str) -> String {
    const LONGEST: usize = 110;
    let plain = sql.replace(['"', '`'], "");
    let columns = plain.find(" FROM ").filter(|at| plain.starts_with("SELECT ") && *at > 40);
    let short = columns.map_or(plain.clone(), |at| format!("SELECT …{}", &plain[at..]));
    if short.chars().count() > LONGEST { short.chars().take(LONGEST - 1).chain(['…']).collect() } else { short }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gain_of_fifty_doubles_throughput_and_halves_latency() {
        let requests = Point { name: "request".into(), kind: PointType::Throughput };
        assert_eq!((change(&requests, 50.0), unit(&requests)), ("+100%".into(), "requests/s".into()));
        let named = |name: &str| unit(&Point { name: name.into(), ..requests.clone() });
        assert_eq!(["jobs", "process"].map(named), ["jobs/s", "processes/s"]);
        assert_eq!([-0.02, 2.0].map(|gain| change(&requests, gain)), ["+0%", "+2.0%"]);
        assert_eq!(change(&Point::whole_run(), 50.0), "-50%");
    }

    #[test]
    fn numbers_are_short() {
        assert_eq!(counted(1_002_003, "process"), "1,002,003 processes");
        assert_eq!([950, 1_234, 12_345_678, 999 * SECOND].map(duration), ["950 ns", "1.23 µs", "12.3 ms", "999 s"]);
    }

    #[test]
    fn paths_are_relative_and_inert() {
        assert_eq!(location("/app/a\x1b[2J\n.rb", 3, "/app"), "a\\u{1b}[2J\\n.rb:3");
        assert_eq!(location("/apple/a.rb", 3, "/app"), "/apple/a.rb:3");
    }
}
