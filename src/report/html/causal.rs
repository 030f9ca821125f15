//! Causal results with the sentences that the page shows.

use serde_json::{Value, json};

use crate::analysis::causal::{PointResult, TargetResult};
use crate::report::{Report, findings};
use crate::words;

const CONTEXT_LINES: u32 = 2;

pub fn data(report @ Report { recording, options, .. }: &Report) -> Value {
    let causal = report.causal().truncated(options.limit.unwrap_or(usize::MAX));
    let directory = &recording.header.directory;
    let target = |result: &PointResult, it: &TargetResult| {
        let around = it.file.as_ref().zip(it.line).map(|(file, line)| {
            let lines = line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES);
            lines.filter_map(|line| Some(json!([line, recording.source_line(file, line)?]))).collect::<Value>()
        });
        json!({
            "result": it, "what": words::target(&it.target, directory), "source": around,
            "change": it.headline().map(|at| words::change(&result.point, at.gain)),
            "interval": it.headline().map(|at| words::interval(&result.point, at.low, at.high)),
            "notes": findings::notes(&result.point, it, directory),
        })
    };
    let point = |it: &PointResult| {
        json!({
            "title": it.point.title(), "type": it.point.kind, "unit": words::unit(&it.point), "pace": findings::pace(it),
            "targets": it.targets.iter().map(|each| target(it, each)).collect::<Value>(),
        })
    };
    json!({
        "warnings": causal.warnings, "experiments": causal.experiments, "blocked": causal.blocked,
        "gvl": causal.gvl.as_ref().map(|it| format!("{} {}", findings::gvl(it), it.advice)), "points": causal.points.iter().map(point).collect::<Value>(),
    })
}
