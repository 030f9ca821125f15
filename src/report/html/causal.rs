//! Causal results with the sentences that the page shows.

use serde_json::{Value, json};

use super::requests::fix;
use super::routes::Routes;
use crate::analysis::causal::{Causal, CurvePoint, PointResult, TargetResult};
use crate::analysis::effect::Effect;
use crate::analysis::fixes::{FixKind, RepeatedQuery};
use crate::model::{Point, Target};
use crate::report::{Report, findings};
use crate::words;

pub fn data(report @ Report { recording, options, .. }: &Report) -> crate::Result<Value> {
    let mut causal = report.causal()?.truncated(options.limit.unwrap_or(usize::MAX));
    let (routes, directory) = (Routes::of(recording, &causal), &recording.header.directory);
    causal.points.iter_mut().for_each(|it| routes.narrow_callers(it));
    let point = |it: &PointResult| {
        let repeated = |query: &RepeatedQuery| {
            let of_gain = causal.fixes.point.as_ref().unwrap_or(&it.point);
            let [_, times] = findings::repeated(of_gain, &causal.fixes.unit, query, directory);
            json!({"name": query.name, "file": query.file, "line": query.line, "times": times})
        };
        json!({
            "name": it.point.name, "title": it.point.title(), "type": it.point.kind, "unit": words::unit(&it.point),
            "pace": findings::pace(it), "conclusions": findings::conclusions(it), "isRoute": it.point.is_part(),
            "length": it.baseline_ns,
            "targets": it.targets.iter().map(|each| target(it, each, &routes, directory)).collect::<Value>(),
            "repeated": routes.repeated(&it.point, &causal.fixes.repeated_queries).iter().map(repeated).collect::<Value>(),
        })
    };
    let blocked = causal
        .blocked
        .iter()
        .map(|it| json!({"file": it.file, "line": it.line, "share": it.share, "waitsFor": findings::blocker(it)}));
    Ok(json!({
        "method": findings::method(&causal), "warnings": causal.warnings, "blocked": blocked.collect::<Value>(),
        "gvl": causal.gvl.as_ref().map(|it| [findings::gvl(it), it.advice.clone()]), "fixes": fixes(&causal),
        "points": causal.points.iter().map(point).collect::<Value>(), "lead": causal.lead,
        "suite": causal.suite, "boot": causal.boot, "criticalPath": causal.critical_path,
    }))
}

fn target(result: &PointResult, it: &TargetResult, routes: &Routes, directory: &str) -> Value {
    let point = &result.point;
    let figure = |at: Option<CurvePoint>| {
        at.filter(CurvePoint::is_estimate)
            .map(|at| [words::change(point, at.gain), words::interval(point, at.low, at.high)])
    };
    let run = it.headline().filter(|at| at.is_estimate() && *point == Point::whole_run());
    let frame = match &it.target {
        Target::Method { name } | Target::Template { name } => Some(name),
        _ => None,
    };
    json!({
        "result": it, "what": findings::subject(it, directory), "frame": frame,
        "decided": figure(it.headline().copied()), "replayed": figure(it.replayed), "tested": figure(it.tested),
        "run": run.map(|at| findings::outcome(result, Effect { gain: at.gain, low: at.low, high: at.high })),
        "estimates": it.curve.iter().filter(|at| at.is_estimate()).collect::<Vec<_>>(),
        "notes": findings::notes(point, it, directory), "callers": routes.usual_callers(point, &it.target),
    })
}

fn fixes(Causal { fixes, points, .. }: &Causal) -> Option<Value> {
    let result = points.iter().find(|it| Some(&it.point) == fixes.point.as_ref() && !fixes.fixes.is_empty())?;
    let but = if fixes.fixes.iter().any(|it| it.kind == FixKind::Index) { ", but for the indexes" } else { "" };
    let together = |effect| format!("All together{but}: {} [replayed].", findings::outcome(result, effect));
    Some(json!({
        "each": fixes.fixes.iter().map(|it| fix(it, &findings::fix_outcome(result, it))).collect::<Value>(),
        "together": fixes.fixes_together.map(together),
    }))
}
