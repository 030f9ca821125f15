//! One self-contained page. The data goes in as JSON, and the script only ever shows it as text.

mod causal;
mod flame;
mod timeline;

use std::collections::BTreeMap;
use std::io::{Result, Write};

use serde_json::{Value, json};

use super::json::Document;
use super::{Report, findings};
use crate::analysis::diff::{Diff, Overlay};
use crate::analysis::gc::Gc;
use crate::analysis::plan::Plan;
use crate::analysis::summary;
use crate::analysis::totals;
use crate::analysis::tree::Tree;
use crate::model::Kind;
use crate::store::load::Recording;

const SCRIPTS: [&str; 10] = [
    include_str!("html/page.js"),
    include_str!("html/table.js"),
    include_str!("html/chart.js"),
    include_str!("html/flame.js"),
    include_str!("html/timeline.js"),
    include_str!("html/profile.js"),
    include_str!("html/causal.js"),
    include_str!("html/gc.js"),
    include_str!("html/diff.js"),
    include_str!("html/plan.js"),
];
const MOST_LINES: usize = 5000;
const MOST_EDGES: usize = 100_000;
const MOST_ROWS: usize = 100_000;
const CONTEXT_LINES: u32 = 3;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (recording, options) = (&report.recording, report.options);
    let rows = options.limit.unwrap_or(MOST_ROWS).min(MOST_ROWS);
    let body = match report.kind() {
        Kind::Causal => causal::data(report),
        Kind::Trace | Kind::Sample | Kind::Memory => profile(report, rows),
        Kind::Gc => {
            let mut gc = Gc::of(recording);
            let omitted = gc.collections.len().saturating_sub(rows);
            gc.collections.truncate(rows);
            gc.allocations.truncate(rows);
            json!({"gc": gc, "omitted": omitted, "warnings": recording.warnings})
        }
    };
    page(report, json!(Document::of(report, body)), out)
}

pub fn write_diff(reports: [&Report; 2], diff: &Diff, overlay: &Overlay, out: &mut dyn Write) -> Result<()> {
    let [before, after] = overlay.trees();
    let [old, new] = reports.map(|report| &report.recording.header.command);
    let data = json!({
        "kind": "diff", "command": if old == new { new.clone() } else { format!("{old} → {new}") },
        "warnings": diff.warnings, "whole": diff.whole, "changes": &diff.changes[..diff.changes.len().min(MOST_ROWS)],
        "frames": frames(&before), "flame": flame::data(&overlay.sum(), &after, Some(&before)),
    });
    page(reports[1], data, out)
}

pub fn write_plan(report: &Report, plan: &Plan, out: &mut dyn Write) -> Result<()> {
    let data = json!({
        "kind": "plan", "command": report.recording.header.command, "warnings": plan.warnings, "plan": plan,
        "recommendation": findings::recommendation(plan), "configuration": findings::configuration(plan),
    });
    page(report, data, out)
}

fn page(report: &Report, mut data: Value, out: &mut dyn Write) -> Result<()> {
    data["directory"] = json!(
        Some(&report.recording.header.directory).filter(|it| !it.is_empty()).unwrap_or(&report.options.directory)
    );
    data["objects"] = json!(report.options.counts_objects());
    let template = include_str!("html/page.html").replace("/*STYLE*/", include_str!("html/page.css"));
    let template = template.replace("/*SCRIPT*/", &SCRIPTS.concat());
    let (head, tail) = template.split_once("/*DATA*/").unwrap_or_default();
    // With no `<`, nothing in it can end the element.
    write!(out, "{head}{}{tail}", data.to_string().replace('<', "\\u003c"))
}

fn frames(tree: &Tree) -> Value {
    tree.stacks.frames().iter().map(|it| json!([it.name, it.file, it.line, u8::from(it.in_scope)])).collect()
}

fn profile(report: &Report, rows: usize) -> Value {
    let (recording, profile) = (&report.recording, &report.recording.profile);
    let with_lines = Tree::of_samples(&profile.stacks, &profile.samples);
    let merged = profile.stacks.by_method();
    let tree = Tree::by_method(&merged, &profile.samples);
    let (mut methods, mut edges) = (totals::methods(&tree), totals::edges(&tree, false));
    let omitted =
        json!({"methods": methods.len().saturating_sub(rows), "edges": edges.len().saturating_sub(MOST_EDGES)});
    methods.truncate(rows);
    edges.sort_by_key(|edge| std::cmp::Reverse(edge.of_caller));
    let edges = edges
        .iter()
        .take(MOST_EDGES)
        .filter_map(|it| Some([it.caller?.0.into(), it.callee.0.into(), it.calls, it.of_caller as u64]));
    let mut allocations = summary::allocations(recording);
    allocations.truncate(rows);
    json!({
        "warnings": recording.warnings, "clock": recording.header.clock.name(), "net": report.options.net,
        "total": tree.whole().weight, "cpu": tree.whole().cpu, "calls": tree.whole().count,
        "idle": report.idle.iter().map(|it| it.weight).sum::<i64>(), "callCost": recording.header.call_cost,
        "frames": frames(&tree), "flame": flame::data(&tree, &tree, None), "omitted": omitted,
        "methods": methods.iter().map(|it| json!([it.frame.0, it.own.weight, it.total.weight, it.own.cpu, it.own.count])).collect::<Value>(),
        "edges": edges.flatten().collect::<Vec<u64>>(), "files": files(recording, &with_lines),
        "timeline": timeline::data(report), "allocations": allocations,
    })
}

/// For each file, its dearest lines and those around them, as number, text, self and total.
fn files(recording: &Recording, tree: &Tree) -> Value {
    let mut files = BTreeMap::<&str, BTreeMap<u32, [i64; 2]>>::new();
    for it in summary::lines(recording, tree).iter().take(MOST_LINES) {
        let lines = files.entry(it.file).or_default();
        for line in it.line.saturating_sub(CONTEXT_LINES)..=it.line.saturating_add(CONTEXT_LINES) {
            if recording.source_line(it.file, line).is_some() {
                lines.entry(line).or_default();
            }
        }
        lines.insert(it.line, [it.self_ns, it.total_ns]);
    }
    let file = |(file, lines): (&str, BTreeMap<u32, [i64; 2]>)| {
        let row = |(line, [own, total]): (u32, [i64; 2])| json!([line, recording.source_line(file, line), own, total]);
        json!({"file": file, "lines": lines.into_iter().map(row).collect::<Value>()})
    };
    files.into_iter().map(file).collect()
}
