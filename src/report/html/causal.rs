//! Causal results with the sentences that the page shows.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::analysis::causal::{CurvePoint, PointResult, TargetResult};
use crate::model::cover::{Cover, members};
use crate::model::{Node, Point, StackId, Stacks, Target};
use crate::report::{Report, findings};
use crate::store::load::Recording;
use crate::words;

const CONTEXT_LINES: u32 = 2;

pub fn data(report @ Report { recording, options, .. }: &Report) -> crate::Result<Value> {
    let causal = report.causal()?.truncated(options.limit.unwrap_or(usize::MAX));
    let directory = &recording.header.directory;
    let targets = causal.points.iter().flat_map(|point| &point.targets).map(|it| it.target.clone());
    let callers = usual_callers(recording, &Vec::from_iter(targets.collect::<BTreeSet<_>>()));
    let figure = |point: &Point, at: Option<CurvePoint>| {
        at.filter(CurvePoint::is_estimate)
            .map(|at| [words::change(point, at.gain), words::interval(point, at.low, at.high)])
    };
    let target = |result: &PointResult, it: &TargetResult| {
        let around = it.file.as_ref().zip(it.line).map(|(file, line)| {
            let lines = line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES);
            lines.filter_map(|line| Some(json!([line, recording.source_line(file, line)?]))).collect::<Value>()
        });
        json!({
            "result": it, "what": words::target(&it.target, directory), "source": around,
            "decided": figure(&result.point, it.headline().copied()), "callers": callers.get(&it.target),
            "replayed": figure(&result.point, it.replayed), "tested": figure(&result.point, it.tested),
            "estimates": it.curve.iter().filter(|at| at.is_estimate()).collect::<Vec<_>>(),
            "notes": findings::notes(&result.point, it, directory),
        })
    };
    let point = |it: &PointResult| {
        json!({
            "title": it.point.title(), "type": it.point.kind, "unit": words::unit(&it.point), "pace": findings::pace(it),
            "conclusions": findings::conclusions(it),
            "targets": it.targets.iter().map(|each| target(it, each)).collect::<Value>(),
        })
    };
    let repeated = causal
        .fixes
        .repeated_queries
        .iter()
        .filter_map(|it| Some(findings::repeated(causal.fixes.point.as_ref()?, &causal.fixes.unit, it, directory)));
    Ok(json!({
        "repeated": repeated.collect::<Vec<_>>(), "method": findings::method(&causal),
        "warnings": causal.warnings, "blocked": causal.blocked,
        "gvl": causal.gvl.as_ref().map(|it| format!("{} {}", findings::gvl(it), it.advice)), "points": causal.points.iter().map(point).collect::<Value>(),
    }))
}

/// For each target, the application's methods above it on the path where it spends most time, outermost first.
fn usual_callers<'a>(recording: &'a Recording, targets: &[Target]) -> BTreeMap<Target, Vec<&'a str>> {
    let (stacks, mut paths, mut callers) = (&recording.profile.stacks, Stacks::default(), BTreeMap::new());
    let in_application = stacks.derive(StackId::EMPTY, |parent, _, node| {
        let frame = stacks.frame(node.frame);
        if frame.in_scope && !frame.is_block() {
            paths.intern(Node { parent, frame: node.frame, line: 0 })
        } else {
            parent
        }
    });
    for targets in targets.chunks(Cover::MOST_TARGETS) {
        let (cover, mut times) =
            (Cover::of(targets, stacks), vec![FxHashMap::<StackId, f64>::default(); targets.len()]);
        for (stack, state, presence) in recording.stack_times.each() {
            members(cover.at(stack, state))
                .for_each(|it| *times[it].entry(in_application[stack.index()]).or_default() += presence.total);
        }
        for (target, times) in targets.iter().zip(times) {
            let usual =
                times.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).filter(|_| *target != Target::Gc);
            let frames: Vec<_> = paths.walk(usual.unwrap_or_default().0).map(|node| stacks.frame(node.frame)).collect();
            let above = frames
                .into_iter()
                .rev()
                .take_while(|frame| !target.stands_for(frame) && Target::of_frame(frame).as_ref() != Some(target));
            callers.insert(target.clone(), above.map(|frame| frame.name.as_str()).collect());
        }
    }
    callers
}
