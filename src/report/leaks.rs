//! A memory recording's answer in sentences, for text and HTML alike.

use serde::Serialize;

use crate::analysis::memory::{Cause, Memory, Retained, Trend};
use crate::model::units::Unit;
use crate::words::{bytes, counted, location};

const MOST_LEAKS: usize = 10;
const MOST_DOUBTS: usize = 3;

#[derive(Serialize)]
pub struct Finding {
    pub claim: String,
    pub is_leak: bool,
    pub notes: Vec<String>,
}

pub fn place(row: &Retained, directory: &str) -> String {
    row.file.map_or_else(|| "(no Ruby line)".into(), |file| location(file, row.line, directory))
}

/// The first is the headline.
pub fn findings(memory: &Memory, units: &[Unit], directory: &str) -> Vec<Finding> {
    let unit = units.first().map_or("request", |it| it.whole.trim_end_matches('s'));
    let growing = memory.with_trend(Trend::Growing);
    let mut lines: Vec<Vec<&Retained>> = Vec::new();
    for row in growing {
        match lines.iter_mut().find(|rows| (rows[0].file, rows[0].line) == (row.file, row.line)) {
            Some(rows) => rows.push(row),
            None => lines.push(vec![row]),
        }
    }
    lines.sort_by_key(|rows| std::cmp::Reverse(rows.iter().map(|row| u128::from(row.bytes_per_minute)).sum::<u128>()));
    let mut findings: Vec<_> = lines.iter().take(MOST_LEAKS).map(|rows| leak(rows, unit, directory)).collect();
    findings.extend(memory.by_process.iter().filter_map(|it| {
        let (growth, pid) = (it.unexplained.as_ref()?, it.pid);
        let claim =
            format!("Process {pid} grows by {} each minute outside Ruby's objects.", bytes(growth.bytes_per_minute));
        Some(Finding { claim, is_leak: true, notes: vec![advice(growth.cause).into()] })
    }));
    let doubts = [Trend::Unconfirmed, Trend::Uneven].into_iter().flat_map(|trend| memory.with_trend(trend));
    findings.extend(doubts.take(MOST_DOUBTS).map(|row| doubt(row, directory)));
    let claim = match memory.is_too_short {
        true => "Can't tell yet whether anything leaks: the run was too short. Record for 10 s or more, under load.",
        false => "Nothing keeps growing.",
    };
    findings.extend(findings.is_empty().then(|| Finding { claim: claim.into(), is_leak: false, notes: Vec::new() }));
    findings
}

fn leak(rows: &[&Retained], unit: &str, directory: &str) -> Finding {
    let sum = |figure: fn(&Retained) -> u64| rows.iter().fold(0, |sum: u64, row| sum.saturating_add(figure(row)));
    let each =
        rows[0].bytes_per_request.map(|_| format!(", {} a {unit}", bytes(sum(|it| it.bytes_per_request.unwrap_or(0)))));
    let (place, rate) = (place(rows[0], directory), bytes(sum(|row| row.bytes_per_minute)));
    let classes: Vec<_> = rows
        .iter()
        .map(|row| format!("{} in {} ({})", bytes(row.bytes), counted(row.objects, "object"), row.class))
        .collect();
    let notes = [
        rows[0].source.map(|source| format!("| {source}")),
        Some(format!("Alive at the end: {}.", classes.join(", "))),
        rows.iter().find_map(|row| row.held_by).map(|path| format!("Held by {path}")),
    ];
    let claim = format!("{place} keeps {rate} more each minute{}.", each.unwrap_or_default());
    Finding { claim, is_leak: true, notes: notes.into_iter().flatten().collect() }
}

fn doubt(row: &Retained, directory: &str) -> Finding {
    let (place, rate) = (place(row, directory), bytes(row.bytes_per_minute));
    let reason = match row.trend {
        Trend::Unconfirmed => "No late major collection has shown that this is not garbage. Record with --collect.",
        _ => "It does not rise steadily, so it may be a cache that is still filling. Record for longer.",
    };
    let claim = format!("Can't tell yet about {} from {place}, which gains {rate} each minute.", row.class);
    Finding { claim, is_leak: false, notes: vec![reason.into()] }
}

fn advice(cause: Cause) -> &'static str {
    match cause {
        Cause::Malloc => {
            "Something takes it from malloc and keeps it: a C extension, or an array, hash or string from before the \
             recording. Record from the start, and if this stays, run the program under heaptrack."
        }
        Cause::Fragmentation => "It is fragmentation: malloc holds it free. Try MALLOC_ARENA_MAX=2, or jemalloc.",
        Cause::Elsewhere => {
            "It does not come from glibc's malloc. Look for mapped files, thread stacks or another allocator, with \
             pmap -x."
        }
    }
}
