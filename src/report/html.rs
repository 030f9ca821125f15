//! One self-contained page. The data goes in as JSON, and the script only ever shows it as text.

mod causal;
mod columns;
mod profile;

use std::io::{Result, Write};

use serde_json::{Value, json};

use super::json::Document;
use super::{Report, findings};
use crate::analysis::diff::{Diff, Overlay};
use crate::analysis::gc::Gc;
use crate::analysis::plan::Plan;
use crate::analysis::tree::Visit;
use crate::model::Kind;
use crate::model::naming::short_path;

const SCRIPTS: [&str; 16] = [
    include_str!("html/page.js"),
    include_str!("html/state.js"),
    include_str!("html/table.js"),
    include_str!("html/chart.js"),
    include_str!("html/tree.js"),
    include_str!("html/flame.js"),
    include_str!("html/samples.js"),
    include_str!("html/filters.js"),
    include_str!("html/timeline.js"),
    include_str!("html/source.js"),
    include_str!("html/memory.js"),
    include_str!("html/profile.js"),
    include_str!("html/causal.js"),
    include_str!("html/gc.js"),
    include_str!("html/diff.js"),
    include_str!("html/plan.js"),
];
const MOST_ROWS: usize = 100_000;

pub fn write(report: &Report, out: &mut dyn Write) -> crate::Result<()> {
    let body = match report.kind() {
        Kind::Causal => causal::data(report)?,
        Kind::Trace | Kind::Sample | Kind::Memory => profile::data(report),
        Kind::Gc => {
            let mut gc = Gc::of(&report.recording);
            let omitted = gc.collections.len().saturating_sub(MOST_ROWS);
            gc.collections.truncate(MOST_ROWS);
            gc.allocations.truncate(MOST_ROWS);
            json!({"gc": gc, "omitted": omitted, "warnings": report.recording.warnings})
        }
    };
    Ok(page(report, json!(Document::of(report, body)), out)?)
}

pub fn write_diff(reports: [&Report; 2], diff: &Diff, overlay: &Overlay, out: &mut dyn Write) -> Result<()> {
    let [old, new] = reports.map(|report| &report.recording.header.command);
    let frame = |(id, frame): (u32, &crate::model::Frame)| {
        json!([frame.name, overlay.files.get(&crate::model::FrameId(id)), 0, 0])
    };
    let data = json!({
        "kind": "diff", "of": diff.of, "command": if old == new { new.clone() } else { format!("{old} → {new}") },
        "warnings": diff.warnings, "whole": diff.whole, "changes": &diff.changes[..diff.changes.len().min(MOST_ROWS)],
        "each": diff.per_request.as_ref().map(|it| &it.whole), "paths": joined_paths(overlay),
        "frames": (0..).zip(overlay.stacks.frames()).map(frame).collect::<Value>(),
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

/// Node 0 is the root. The smallest paths are left out, and their time stays in their callers.
fn joined_paths(overlay: &Overlay) -> Value {
    let (sum, trees) = (overlay.sum(), overlay.trees());
    let above = sum.threshold(MOST_ROWS).max(0);
    let (mut parents, mut frames, mut ids, mut open) = (vec![0], vec![0], vec![Default::default()], vec![0]);
    sum.walk(above, |visit| match visit {
        Visit::Enter(id, node) => {
            parents.extend(open.last().copied());
            open.push(ids.len());
            frames.push(node.frame.0);
            ids.push(id);
        }
        Visit::Leave(_) => drop(open.pop()),
    });
    let [before, after] = trees.map(|tree| ids.iter().map(|id| tree.total(*id).weight).collect::<Vec<_>>());
    json!({"parents": parents, "frames": frames, "before": before, "after": after, "prunedUpTo": above})
}

fn page(Report { recording, options, .. }: &Report, mut data: Value, out: &mut dyn Write) -> Result<()> {
    shorten_files(&mut data, &recording.header.directory);
    data["quantity"] = json!(options.quantity(recording.header.kind));
    (data["flags"], data["limit"], data["yjit"]) =
        (json!(options.fixed_filters()), json!(options.limit), json!(recording.yjit));
    let template = include_str!("html/page.html").replace("/*STYLE*/", include_str!("html/page.css"));
    let template = template.replace("/*SCRIPT*/", &SCRIPTS.concat());
    let (head, tail) = template.split_once("/*DATA*/").unwrap_or_default();
    // With no `<`, nothing in it can end the element.
    write!(out, "{head}{}{tail}", data.to_string().replace('<', "\\u003c"))
}

fn shorten_files(data: &mut Value, directory: &str) {
    if let Some(Value::String(file)) = data.get_mut("file") {
        *file = short_path(file, directory).into();
    }
    match data {
        Value::Array(items) => items.iter_mut().for_each(|item| shorten_files(item, directory)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shorten_files(field, directory)),
        _ => {}
    }
}
