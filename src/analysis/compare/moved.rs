//! Which methods' time changed between the variants.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::Nanos;
use crate::analysis::diff::lasting_name;
use crate::analysis::shape::GC_FRAME;
use crate::analysis::totals;
use crate::analysis::tree::{Cost, Tree};
use crate::model::naming::short_path;
use crate::model::tuning::{EXPLAINED_BY_CALLEE, MISS_FOR_METHOD, MOVED_SHARE};
use crate::model::{Frame, Node, StackId, Stacks};
use crate::stats::{MISS, student_t};

const MOST_LISTED: usize = 8;

/// With what it calls.
#[derive(Clone, Debug, Serialize)]
pub struct Moved {
    pub name: String,
    /// Shortened, since the variants may be in different folders.
    pub file: Option<String>,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
    /// The interval of the difference.
    pub low_ns: Nanos,
    pub high_ns: Nanos,
}

/// One run's time by method. A block counts as its method, and a C method as its caller.
#[derive(Default)]
pub struct Methods {
    whole: Nanos,
    totals: FxHashMap<String, Nanos>,
    files: FxHashMap<String, String>,
    calls: Vec<(String, String)>,
}

impl Methods {
    pub fn of(stacks: &Stacks, costs: &[(StackId, Nanos)], directory: &str) -> Self {
        let (mut named, mut files) = (Stacks::default(), FxHashMap::default());
        let join = |frame: &Frame| {
            (frame.has_source() || frame.is_query() || frame.name == GC_FRAME).then_some(())?;
            let name = lasting_name(&Frame { name: frame.without_block().into(), ..frame.clone() });
            files.extend(frame.has_source().then(|| (name.clone(), short_path(&frame.file, directory).into())));
            Some(named.intern_frame(Frame::synthetic(name)))
        };
        let frames: Vec<_> = stacks.frames().iter().map(join).collect();
        let ids = stacks.derive(StackId::EMPTY, |parent, _, node| {
            frames[node.frame.0 as usize].map_or(parent, |frame| named.intern(Node { parent, frame, line: 0 }))
        });
        let tree = Tree::of(
            &named,
            costs.iter().map(|&(stack, weight)| (ids[stack.index()], Cost { weight, ..Cost::default() })),
        );
        let name = |frame| named.frame(frame).name.clone();
        let calls = totals::edges(&tree, false).into_iter().filter_map(|it| Some((name(it.caller?), name(it.callee))));
        Self {
            whole: tree.whole().weight,
            totals: totals::methods(&tree).into_iter().map(|it| (name(it.frame), it.total.weight)).collect(),
            calls: calls.collect(),
            files,
        }
    }
}

/// Over all pairs.
#[derive(Clone, Copy, Default)]
struct Sums {
    before: f64,
    after: f64,
    squared_differences: f64,
}

impl Sums {
    fn add(&mut self, times: [Nanos; 2]) {
        let [before, after] = times.map(|it| it as f64);
        (self.before, self.after) = (self.before + before, self.after + after);
        self.squared_differences += (after - before).powi(2);
    }

    fn difference(&self) -> f64 {
        self.after - self.before
    }
}

#[derive(Default)]
pub struct Movements {
    pairs: usize,
    whole: Sums,
    methods: FxHashMap<String, Sums>,
    files: FxHashMap<String, String>,
    calls: FxHashSet<(String, String)>,
}

impl Movements {
    pub fn add(&mut self, runs: [Methods; 2]) {
        self.pairs += 1;
        self.whole.add(runs.each_ref().map(|run| run.whole));
        for name in runs.iter().flat_map(|run| run.totals.keys()).collect::<FxHashSet<_>>() {
            let times = runs.each_ref().map(|run| run.totals.get(name).copied().unwrap_or(0));
            self.methods.entry(name.clone()).or_default().add(times);
        }
        for run in runs {
            self.files.extend(run.files);
            self.calls.extend(run.calls);
        }
    }

    /// The largest first. A method that only calls one that moved is left out.
    pub fn moved(&self) -> Vec<Moved> {
        let (count, change) = (self.pairs as f64, self.whole.difference());
        let is_large = |(_, it): &(&String, &Sums)| self.pairs > 1 && it.difference() / change >= MOVED_SHARE;
        let mut found: Vec<_> = self.methods.iter().filter(|_| change != 0.0).filter(is_large).collect();
        // Among many, some would move by chance.
        let quantile = student_t(self.pairs.saturating_sub(1), MISS_FOR_METHOD.min(MISS / found.len().max(1) as f64));
        let margin = |it: &Sums| {
            let squares = (it.squared_differences - it.difference().powi(2) / count).max(0.0);
            quantile * (squares * count / (count - 1.0)).sqrt()
        };
        found.retain(|(_, it)| it.difference().abs() > margin(it));
        let is_explained = |name: &String, it: &Sums| {
            found.iter().any(|(callee, its)| {
                // Of two that call each other, the outer has the more time.
                let is_inner = match (its.before + its.after).total_cmp(&(it.before + it.after)) {
                    std::cmp::Ordering::Equal => !self.calls(callee, name),
                    order => order.is_lt(),
                };
                is_inner && its.difference() / it.difference() >= EXPLAINED_BY_CALLEE && self.calls(name, callee)
            })
        };
        let row = |(name, it): &(&String, &Sums)| {
            let figures = [it.before, it.after, it.difference() - margin(it), it.difference() + margin(it)];
            let [before_ns, after_ns, low_ns, high_ns] = figures.map(|sum| (sum / count) as Nanos);
            let file = self.files.get(*name).cloned();
            Moved { name: (*name).clone(), file, before_ns, after_ns, low_ns, high_ns }
        };
        let mut moved: Vec<_> = found.iter().filter(|(name, it)| !is_explained(name, it)).map(row).collect();
        moved.sort_by_cached_key(|it| (Reverse(it.after_ns.abs_diff(it.before_ns)), it.name.clone()));
        moved.truncate(MOST_LISTED);
        moved
    }

    fn calls(&self, caller: &str, callee: &str) -> bool {
        self.calls.contains(&(caller.into(), callee.into()))
    }
}
