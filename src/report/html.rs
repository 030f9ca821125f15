//! One self-contained page. The data goes in as JSON, and the script only ever shows it as text.

mod causal;
mod columns;
mod diff;
mod profile;
mod requests;
mod routes;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Result, Write};

use serde_json::{Value, json};

use super::json::Document;
use super::{Report, View, findings};
use crate::analysis::boot::Boot;
use crate::analysis::diff::{Diff, Overlay};
use crate::analysis::gc::Gc;
use crate::analysis::plan::Plan;
use crate::model::Kind;
use crate::model::naming::short_path;

const SCRIPTS: &[&str] = &[
    include_str!("html/page.js"),
    include_str!("html/state.js"),
    include_str!("html/table.js"),
    include_str!("html/chart.js"),
    include_str!("html/tree.js"),
    include_str!("html/boxes.js"),
    include_str!("html/flame.js"),
    include_str!("html/samples.js"),
    include_str!("html/filters.js"),
    include_str!("html/timeline.js"),
    include_str!("html/source.js"),
    include_str!("html/memory.js"),
    include_str!("html/profile.js"),
    include_str!("html/fixes.js"),
    include_str!("html/requests.js"),
    include_str!("html/request.js"),
    include_str!("html/live.js"),
    include_str!("html/runs.js"),
    include_str!("html/gains.js"),
    include_str!("html/causal.js"),
    include_str!("html/gc.js"),
    include_str!("html/diff.js"),
    include_str!("html/plan.js"),
    include_str!("html/views.js"),
];
const MOST_ROWS: usize = 100_000;

pub fn write(report @ Report { recording, options, .. }: &Report, out: &mut dyn Write) -> crate::Result<()> {
    let asks_for_boot = (report.kind(), options.view) == (Kind::Sample, Some(View::Boot));
    let parts = match report.kind() {
        Kind::Gc => vec![collections(report)],
        Kind::Causal => vec![profile::data(report), requests::data(report), causal::data(report)?],
        Kind::Trace | Kind::Sample | Kind::Memory => {
            let boot = asks_for_boot.then(|| Boot::of_samples(recording, options.limit));
            vec![profile::data(report), requests::data(report), json!({"boot": boot})]
        }
    };
    let mut data = json!(Document::of(report, json!({"asksForRequests": options.view == Some(View::Requests)})));
    for part in parts {
        if let (Value::Object(fields), Value::Object(more)) = (&mut data, part) {
            fields.extend(more);
        }
    }
    Ok(report_page(report, data, out)?)
}

pub fn write_diff(reports: [&Report; 2], diff: &Diff, overlay: &Overlay, out: &mut dyn Write) -> Result<()> {
    report_page(reports[1], diff::data(reports.map(|it| &it.recording), diff, overlay), out)
}

pub fn write_plan(report: &Report, plan: &Plan, out: &mut dyn Write) -> Result<()> {
    let data = json!({
        "kind": "plan", "command": report.recording.header.command, "warnings": plan.warnings, "plan": plan,
        "recommendation": findings::recommendation(plan), "configuration": findings::configuration(plan),
    });
    report_page(report, data, out)
}

/// The list of `corkscrews watch`. It is the only page that may ask its server for more.
pub fn live_page() -> String {
    let data = json!({"kind": "watch", "command": "watch", "warnings": [], "flags": []});
    page(&data, "connect-src 'self'")
}

fn collections(Report { recording, .. }: &Report) -> Value {
    let mut gc = Gc::of(recording);
    let omitted = gc.collections.len().saturating_sub(MOST_ROWS);
    gc.collections.truncate(MOST_ROWS);
    gc.allocations.truncate(MOST_ROWS);
    let lives: i64 = recording.lives.iter().map(|it| it.1).sum();
    json!({"gc": gc, "omitted": omitted, "lives": lives, "warnings": recording.warnings})
}

fn report_page(Report { recording, options, .. }: &Report, mut data: Value, out: &mut dyn Write) -> Result<()> {
    let (directory, mut named) = (&recording.header.directory, BTreeSet::new());
    shorten_files(&mut data, directory, &mut named);
    if let Some(frames) = data.get("frames").and_then(Value::as_array).filter(|_| data["kind"] != "diff") {
        named.extend(frames.iter().filter_map(|frame| Some(frame[1].as_str()?.into())));
        let sources = recording.sources.iter().map(|(file, source)| (short_path(file, directory), &source.lines));
        data["sources"] = json!(sources.filter(|it| named.contains(it.0)).collect::<BTreeMap<_, _>>());
    }
    data["quantity"] = json!(options.quantity(recording.header.kind));
    (data["flags"], data["limit"], data["yjit"]) =
        (json!(options.fixed_filters()), json!(options.limit), json!(recording.yjit));
    out.write_all(page(&data, "connect-src 'none'").as_bytes())
}

fn page(data: &Value, policy: &str) -> String {
    let template = include_str!("html/page.html").replace("/*STYLE*/", include_str!("html/page.css"));
    let template = template.replace("/*POLICY*/", policy).replace("/*SCRIPT*/", &SCRIPTS.concat());
    let (head, tail) = template.split_once("/*DATA*/").unwrap_or_default();
    // With no `<`, nothing in it can end the element.
    format!("{head}{}{tail}", data.to_string().replace('<', "\\u003c"))
}

fn shorten_files(data: &mut Value, directory: &str, named: &mut BTreeSet<String>) {
    if let Some(Value::String(file)) = data.get_mut("file") {
        *file = short_path(file, directory).into();
        named.insert(file.clone());
    }
    match data {
        Value::Array(items) => items.iter_mut().for_each(|item| shorten_files(item, directory, named)),
        Value::Object(fields) => fields.values_mut().for_each(|field| shorten_files(field, directory, named)),
        _ => {}
    }
}
