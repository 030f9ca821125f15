//! What changed between two recordings of one kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::causal::Causal;
use super::gc::Gc;
use super::totals;
use super::tree::{Cost, Tree};
use crate::Nanos;
use crate::model::{Frame, Kind, Node, StackId, Stacks};
use crate::store::load::Recording;

#[derive(Debug, Default, Serialize)]
pub struct Change {
    pub name: String,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
    /// Calls, visits or collections.
    pub before_count: u64,
    pub after_count: u64,
}

#[derive(Serialize)]
pub struct Diff {
    pub kind: &'static str,
    pub of: Kind,
    pub warnings: Vec<String>,
    /// What a threshold is compared with.
    pub whole: Change,
    /// The largest first. For a method, it is self time.
    pub changes: Vec<Change>,
}

/// The call paths of both, joined by name, since lines and folders move between versions.
pub struct Overlay {
    pub stacks: Stacks,
    costs: [Vec<(StackId, Cost)>; 2],
}

impl Change {
    pub fn percent(&self) -> f64 {
        100.0 * (self.after_ns - self.before_ns) as f64 / self.before_ns.max(1) as f64
    }
}

impl Overlay {
    pub fn of(recordings: [&Recording; 2]) -> Self {
        let mut stacks = Stacks::default();
        let costs = recordings.map(|Recording { profile, .. }| {
            let frames: Vec<_> = profile
                .stacks
                .frames()
                .iter()
                .map(|frame| stacks.intern_frame(Frame::synthetic(lasting_name(frame))))
                .collect();
            let ids = profile.stacks.derive(StackId::EMPTY, |parent, _, node| {
                stacks.intern(Node { parent, frame: frames[node.frame.0 as usize], line: 0 })
            });
            profile.samples.iter().map(|sample| (ids[sample.stack.index()], sample.into())).collect()
        });
        Self { stacks, costs }
    }

    pub fn trees(&self) -> [Tree<'_>; 2] {
        self.costs.each_ref().map(|costs| Tree::of(&self.stacks, costs.iter().copied()))
    }

    pub fn sum(&self) -> Tree<'_> {
        Tree::of(&self.stacks, self.costs.iter().flatten().copied())
    }
}

fn lasting_name(frame: &Frame) -> String {
    match frame.file.rsplit('/').next() {
        Some(file) if !frame.is_method() && !file.is_empty() => format!("{} ({file})", frame.name),
        _ => frame.name.clone(),
    }
}

type Row = (String, Nanos, u64);

impl Diff {
    pub fn of(recordings: [&Recording; 2], overlay: &Overlay) -> Self {
        let kind = recordings[0].header.kind;
        let [before, after] = match kind {
            Kind::Trace | Kind::Sample => overlay.trees().map(|tree| method_rows(&tree, kind == Kind::Trace)),
            Kind::Gc => recordings.map(gc_rows),
            Kind::Causal => recordings.map(point_rows),
        };
        let whole_name = before.first().or(after.first()).map(|row| row.0.clone()).unwrap_or_default();
        let mut changes = BTreeMap::<_, Change>::new();
        for (name, time, count) in before {
            changes.insert(name.clone(), Change { name, before_ns: time, before_count: count, ..Change::default() });
        }
        for (name, time, count) in after {
            let change = changes.entry(name.clone()).or_insert(Change { name, ..Change::default() });
            (change.after_ns, change.after_count) = (time, count);
        }
        let whole = changes.remove(&whole_name).unwrap_or_default();
        let mut changes: Vec<_> = changes.into_values().collect();
        changes.sort_by_key(|change| Reverse(change.after_ns.abs_diff(change.before_ns)));
        let warnings = recordings.iter().flat_map(|recording| recording.warnings.clone()).collect();
        Self { kind: "diff", of: kind, warnings, whole, changes }
    }
}

/// Each of these puts the row for the whole first.
fn method_rows(tree: &Tree, counts_calls: bool) -> Vec<Row> {
    let row = |name: &str, cost: Cost| (name.into(), cost.weight, if counts_calls { cost.count } else { 0 });
    let methods = totals::methods(tree).into_iter().map(|it| row(&tree.stacks.frame(it.frame).name, it.own));
    [row("All time", tree.whole())].into_iter().chain(methods).collect()
}

fn gc_rows(recording: &Recording) -> Vec<Row> {
    let gc = Gc::of(recording);
    let time_of = |major| gc.collections.iter().filter(|it| it.major == major).map(|it| it.pause_ns).sum();
    let rows = [
        ("All collections", gc.total_ns, gc.collections.len()),
        ("Minor collections", time_of(false), gc.minor),
        ("Major collections", time_of(true), gc.major),
        ("Median collection", gc.pause_ns.p50, 0),
        ("99th percentile", gc.pause_ns.p99, 0),
    ];
    rows.map(|(name, time, count)| (name.into(), time, count as u64)).into()
}

fn point_rows(recording: &Recording) -> Vec<Row> {
    let points = Causal::of(recording).points.into_iter();
    points.filter_map(|it| Some((it.point.title(), it.baseline_ns?, it.visits))).collect()
}
