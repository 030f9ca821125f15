//! Every query, template, wait and collection of one request or job, in order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::narrowing::loaders;
use crate::Nanos;
use crate::analysis::outside::waits_for;
use crate::model::schedule::{ProcessSchedule, Turn};
use crate::model::tuning::SHORTEST_INTERVAL;
use crate::model::units::{Interval, IntervalKind, Unit};
use crate::model::{Sample, Stacks};
use crate::store::load::Recording;

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub kind: IntervalKind,
    pub name: String,
    /// From the start of the request.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    /// How many other rows it lies in.
    pub depth: usize,
    /// The application's line that called it.
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// Of one kind of row. The time leaves out the rows inside them.
#[derive(Clone, Debug, Serialize)]
pub struct Total {
    pub kind: IntervalKind,
    pub label: &'static str,
    pub count: usize,
    pub time_ns: Nanos,
}

/// Each thread or fiber that worked for it, with when.
pub fn actors(recording: &Recording, unit: &Unit) -> Vec<(u32, Nanos, Nanos)> {
    let helpers = unit
        .helpers
        .iter()
        .filter_map(|it| Some((recording.profile.threads[it.thread as usize].number?, it.began, it.ended)));
    [(unit.detail.actor, unit.began, unit.ended)].into_iter().chain(helpers).collect()
}

pub fn process<'a>(recording: &'a Recording, unit: &Unit) -> Option<&'a ProcessSchedule> {
    let pid = recording.profile.threads[unit.thread as usize].pid;
    recording
        .schedule
        .processes
        .iter()
        .filter(|it| it.pid == pid && it.attached_at <= unit.began)
        .max_by_key(|it| it.attached_at)
}

/// In order of their starts.
pub fn intervals(recording: &Recording, unit: &Unit, loading: &[Sample]) -> Vec<Interval> {
    let (pid, actors) = (recording.profile.threads[unit.thread as usize].pid, actors(recording, unit));
    let is_own = |it: &Interval| {
        let middle = it.began.midpoint(it.ended);
        it.pid == pid
            && actors.iter().any(|(actor, began, ended)| it.actor == *actor && (began..=ended).contains(&&middle))
    };
    let waits = process(recording, unit).map(|process| waits(process, unit, &recording.profile.stacks));
    let mut own: Vec<_> =
        recording.profile.intervals.iter().copied().chain(waits.into_iter().flatten()).filter(is_own).collect();
    let load = |it: &Sample| {
        let (kind, actor) = (IntervalKind::Loading, unit.detail.actor);
        Interval { kind, pid, actor, stack: it.stack, began: it.at - it.weight, ended: it.at }
    };
    loading.iter().for_each(|it| add_loading(&mut own, load(it)));
    own.sort_by_key(|it| (it.began, Reverse(it.ended)));
    own
}

/// It takes the place of the waits and collections in it. Its ends are only sampled, so it is cut where a timed row
/// begins or ends, and lies wholly inside a template or outside.
fn add_loading(intervals: &mut Vec<Interval>, load: Interval) {
    let holds = |outer: &Interval, it: &Interval| {
        outer.actor == it.actor && (outer.began..outer.ended).contains(&it.began.midpoint(it.ended))
    };
    intervals.retain(|it| it.kind.is_query() || it.kind == IntervalKind::Template || !holds(&load, it));
    let near: Vec<_> = intervals.iter().filter(|it| it.began < load.ended && it.ended > load.began).copied().collect();
    let ends = near.iter().chain([&load]).filter(|it| it.actor == load.actor).flat_map(|it| [it.began, it.ended]);
    let cuts = Vec::from_iter(ends.map(|at| at.clamp(load.began, load.ended)).collect::<BTreeSet<_>>());
    let pieces = cuts.windows(2).map(|ends| Interval { began: ends[0], ended: ends[1], ..load });
    let is_free = |piece: &Interval| !near.iter().any(|it| it.kind != IntervalKind::Template && holds(it, piece));
    intervals.extend(pieces.filter(|it| it.ended - it.began >= SHORTEST_INTERVAL && is_free(it)));
}

/// A schedule has them between the turns. That for a query is the query's own time.
fn waits(process: &ProcessSchedule, unit: &Unit, stacks: &Stacks) -> Vec<Interval> {
    let turns = &process.turns[process.turns.partition_point(|it| it.ended < unit.began)..];
    let (mut last_turns, mut waits) = (BTreeMap::<u32, &Turn>::new(), Vec::new());
    let mut taken_until = 0;
    for turn in turns.iter().take_while(|it| it.began <= unit.ended) {
        let freed = std::mem::replace(&mut taken_until, turn.ended);
        let Some(&Turn { actor, stack, ended, .. }) = last_turns.insert(turn.actor, turn) else { continue };
        let interval = |kind, began, ended| Interval { kind, pid: process.pid, actor, stack, began, ended };
        // With the GVL free, what is left of a wait is the system's time to wake the thread.
        let ready = Some(turn.ready.max(ended)).filter(|ready| freed > *ready).unwrap_or(turn.began);
        let is_query = stacks.node(stack).is_some_and(|top| stacks.frame(top.frame).is_query());
        waits.extend((!is_query).then(|| interval(IntervalKind::Wait, ended, ready)));
        waits.push(interval(IntervalKind::GvlWait, ready, turn.began));
    }
    waits.retain(|it| it.ended - it.began >= SHORTEST_INTERVAL);
    waits
}

pub fn rows(intervals: &[Interval], unit: &Unit, stacks: &Stacks) -> (Vec<Row>, Vec<Total>) {
    let (mut open, mut totals) = (BTreeMap::<u32, Vec<&Interval>>::new(), BTreeMap::<_, (usize, Nanos)>::new());
    let row = |it| {
        let &Interval { kind, actor, stack, began, ended, .. } = it;
        let around = open.entry(actor).or_default();
        around.retain(|outer| outer.ended >= ended);
        around.last().into_iter().for_each(|outer| totals.entry(outer.kind).or_default().1 -= ended - began);
        around.push(it);
        let total = totals.entry(kind).or_default();
        *total = (total.0 + 1, total.1 + ended - began);
        let (file, line) =
            stacks.sites(stack).next().map(|site| (stacks.frame(site.frame).file.clone(), site.line)).unzip();
        let (start_ns, depth) = ((began - unit.began).max(0), around.len() - 1);
        Row { kind, name: name(it, stacks), start_ns, duration_ns: ended - began, depth, file, line }
    };
    let rows = intervals.iter().map(row).collect();
    let total = |(kind, (count, time)): (IntervalKind, (_, Nanos))| Total {
        kind,
        label: kind.label(),
        count,
        time_ns: time.max(0),
    };
    (rows, totals.into_iter().map(total).collect())
}

fn name(interval: &Interval, stacks: &Stacks) -> String {
    let top = stacks.node(interval.stack).map(|top| stacks.frame(top.frame).name.clone()).unwrap_or_default();
    match interval.kind {
        IntervalKind::Wait => waits_for(interval.stack, stacks).unwrap_or(top),
        IntervalKind::GvlWait => "behind other threads".into(),
        IntervalKind::Collection => "garbage collection".into(),
        IntervalKind::Loading => loaders(interval.stack, stacks).next().map_or(top, |it| it.name.clone()),
        _ => top,
    }
}

#[cfg(test)]
mod tests {
    use super::IntervalKind::*;
    use super::*;
    use crate::MILLISECOND;
    use crate::model::StackId;

    fn interval((kind, began, ended): (IntervalKind, Nanos, Nanos)) -> Interval {
        let (began, ended) = (began * MILLISECOND, ended * MILLISECOND);
        Interval { kind, pid: 1, actor: 0, stack: StackId::EMPTY, began, ended }
    }

    #[test]
    fn loading_replaces_its_waits_and_leaves_a_template_and_a_query_their_own_time() {
        let mut all = [(Wait, 2, 4), (Template, 10, 50), (Query, 14, 16), (Wait, 30, 35)].map(interval).to_vec();
        add_loading(&mut all, interval((Loading, 0, 20)));
        all.sort_by_key(|it| (it.began, Reverse(it.ended)));
        let (rows, totals) = rows(&all, &Unit::default(), &Stacks::default());
        let rows: Vec<_> = rows.iter().map(|it| (it.kind, it.depth, it.duration_ns / MILLISECOND)).collect();
        let expected =
            [(Loading, 0, 10), (Template, 0, 40), (Loading, 1, 4), (Query, 1, 2), (Loading, 1, 4), (Wait, 1, 5)];
        assert_eq!(rows, expected);
        let totals: Vec<_> = totals.iter().map(|it| (it.kind, it.time_ns / MILLISECOND)).collect();
        assert_eq!(totals, [(Query, 2), (Template, 25), (Wait, 5), (Loading, 18)]);
    }
}
