//! What changed between two recordings of one kind.

mod change;
mod machine;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::gc::Gc;
use super::memory::{Memory, Retained};
use super::noise::{self, Blocks};
use super::pace::Pace;
use super::shape::Weight;
use super::totals;
use super::tree::{Cost, Tree};
use crate::Nanos;
use crate::model::naming::short_path;
use crate::model::tuning::NOISE_BETWEEN_RUNS;
use crate::model::units::Unit;
use crate::model::{Frame, FrameId, Kind, Node, Point, PointType, Sample, StackId, Stacks, State};
use crate::stats::Spread;
use crate::store::load::Recording;
pub use change::{Change, Count};
use machine::Waits;

/// A change of fewer samples than this is chance, whatever their spread.
const FEWEST_SAMPLES: f64 = 3.0;
/// A method that has doubled or halved has changed, if that is this share of the whole and so many samples.
const PLAIN_SHARE: f64 = 0.03;
const PLAIN_SAMPLES: Nanos = 20;

/// The time in one request or job, less its queueing for the GVL.
#[derive(Serialize)]
pub struct PerRequest {
    pub whole: Change,
    pub changes: Vec<Change>,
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
    pub per_request: Option<PerRequest>,
    /// For each request or job, where `per_request` is.
    pub counts: Vec<Count>,
    /// How many times longer the same work took, where most methods moved alike.
    pub machine_factor: Option<f64>,
}

/// The call paths of both, joined by name, since lines and folders move between versions.
pub struct Overlay {
    pub stacks: Stacks,
    /// As the newer recording has them, shortened.
    pub files: FxHashMap<FrameId, String>,
    costs: [Vec<(StackId, Cost)>; 2],
}

/// A sample recording's measure, as a whole and by each method's self time.
struct Measure {
    whole: Option<Spread>,
    methods: FxHashMap<String, Spread>,
    waits: Waits,
}

/// Gives each sample the name of its innermost frame.
fn namer<'a>(stacks: &'a Stacks, names: &'a [String]) -> impl Fn(&Sample) -> &'a str {
    |it| stacks.node(it.stack).map_or("", |node| &names[node.frame.0 as usize])
}

impl Measure {
    fn of(blocks: &Blocks, stacks: &Stacks) -> Self {
        let names: Vec<_> = stacks.frames().iter().map(lasting_name).collect();
        let name = namer(stacks, &names);
        let waits = blocks.spreads(|it| matches!(it.state, State::LockWait | State::OutsideWait).then(|| name(it)));
        Self {
            whole: blocks.spreads(|_| ()).remove(&()),
            methods: blocks.spreads(&name).into_iter().map(|(name, it)| (name.into(), it)).collect(),
            waits: waits.into_iter().filter_map(|(name, it)| Some((name?.into(), it.mean as Nanos))).collect(),
        }
    }
}

impl PerRequest {
    /// Also returns the newer one's waits.
    fn of(recordings: [&Recording; 2], counts_objects: bool) -> Option<(Self, Waits)> {
        let measure = |it: &Recording| Some(Measure::of(&Blocks::by_unit(&it.profile)?, &it.profile.stacks));
        let measures = [measure(recordings[0])?, measure(recordings[1])?];
        let change = |name: &str, spreads: [Option<&Spread>; 2]| {
            let [before_ns, after_ns] = spreads.map(|spread| spread.map_or(0, |it| it.mean as Nanos));
            Change { name: name.into(), before_ns, after_ns, ..Change::default() }.with_spreads(spreads)
        };
        let names: BTreeSet<_> = measures.iter().flat_map(|it| it.methods.keys()).collect();
        let changes = names.into_iter().map(|name| change(name, measures.each_ref().map(|it| it.methods.get(name))));
        let noun = recordings[0].profile.units[0].noun();
        let name = if counts_objects { format!("Objects for each {noun}") } else { format!("For each {noun}") };
        let [before_count, after_count] = recordings.map(|it| it.profile.units.len() as u64);
        let whole =
            Change { before_count, after_count, ..change(&name, measures.each_ref().map(|it| it.whole.as_ref())) };
        let each = Self { whole: if counts_objects { whole } else { between_runs(whole) }, changes: changes.collect() };
        let [_, newer] = measures;
        Some((each, newer.waits))
    }
}

fn between_runs(whole: Change) -> Change {
    let floor = NOISE_BETWEEN_RUNS * whole.before_ns as f64;
    whole.with_noise(floor)
}

impl Overlay {
    pub fn of(recordings: [&Recording; 2]) -> Self {
        let (mut stacks, mut files) = (Stacks::default(), FxHashMap::default());
        let costs = recordings.map(|Recording { profile, header, .. }| {
            let join = |frame: &Frame| {
                let id = stacks.intern_frame(Frame::synthetic(lasting_name(frame)));
                files.extend(frame.file.contains('/').then(|| (id, short_path(&frame.file, &header.directory).into())));
                id
            };
            let frames: Vec<_> = profile.stacks.frames().iter().map(join).collect();
            let ids = profile.stacks.derive(StackId::EMPTY, |parent, _, node| {
                stacks.intern(Node { parent, frame: frames[node.frame.0 as usize], line: 0 })
            });
            profile.samples.iter().map(|sample| (ids[sample.stack.index()], sample.into())).collect()
        });
        Self { stacks, files, costs }
    }

    pub fn trees(&self) -> [Tree<'_>; 2] {
        self.costs.each_ref().map(|costs| Tree::of(&self.stacks, costs.iter().copied()))
    }

    pub fn sum(&self) -> Tree<'_> {
        Tree::of(&self.stacks, self.costs.iter().flatten().copied())
    }
}

/// One that stays when lines and folders move.
pub(super) fn lasting_name(frame: &Frame) -> String {
    match frame.file.rsplit('/').next() {
        Some(file) if !frame.name.contains(['#', '.']) && !frame.is_query() && !file.is_empty() => {
            format!("{} ({file})", frame.name)
        }
        _ => frame.name.clone(),
    }
}

#[derive(Default)]
struct Row {
    name: String,
    file: Option<String>,
    own: Nanos,
    total: Nanos,
    count: u64,
    is_rate: bool,
}

impl Row {
    fn new(name: impl Into<String>, own: Nanos, count: u64) -> Self {
        Self { name: name.into(), own, total: own, count, ..Self::default() }
    }
}

impl Diff {
    pub fn of(recordings: [&Recording; 2], overlay: &Overlay, weight: Weight) -> Self {
        let (kind, counts_objects) = (recordings[0].header.kind, weight == Weight::Allocations);
        let mut diff = Self::of_rows(recordings, overlay, counts_objects);
        let (is_time, mut waits) = (kind != Kind::Memory && !counts_objects, Waits::default());
        if kind == Kind::Sample && recordings.iter().all(|it| !it.profile.samples.is_empty()) {
            match counts_objects {
                true => diff.mark_sampled_counts(recordings),
                false => waits = diff.mark_sampled_times(recordings),
            }
        }
        if is_time {
            diff.whole = between_runs(diff.whole);
        }
        let each = (kind == Kind::Sample).then(|| PerRequest::of(recordings, counts_objects)).flatten();
        let has_methods = is_time && matches!(kind, Kind::Trace | Kind::Sample);
        diff.counts = if has_methods { counts(recordings, &diff.whole, each.is_some()) } else { Vec::new() };
        let least = if each.is_some() { Nanos::MAX } else { PLAIN_SAMPLES * recordings[0].header.sample_period };
        let (mut each, waits) = each.map_or((None, waits), |(each, waits)| (Some(each), waits));
        let (whole, changes) =
            each.as_mut().map_or((&mut diff.whole, &mut diff.changes), |it| (&mut it.whole, &mut it.changes));
        diff.machine_factor = machine::factor(changes, &diff.counts, &waits).filter(|_| has_methods);
        if let Some(factor) = diff.machine_factor {
            machine::discount(factor, whole, changes, &waits);
            diff.warnings.insert(0, machine::warning(factor));
        }
        let plain = (PLAIN_SHARE * whole.before_ns as f64) as Nanos;
        changes.iter_mut().filter(|_| has_methods).for_each(|it| it.see_plain_change(plain.max(least)));
        changes.sort_by_key(Change::importance);
        diff.changes.sort_by_key(Change::importance);
        Self { per_request: each, ..diff }
    }

    /// Returns the newer one's waits.
    fn mark_sampled_times(&mut self, recordings: [&Recording; 2]) -> Waits {
        let measures = recordings.map(|it| Measure::of(&Blocks::by_time(&it.profile), &it.profile.stacks));
        self.whole = std::mem::take(&mut self.whole).with_spreads(measures.each_ref().map(|it| it.whole.as_ref()));
        let floor = FEWEST_SAMPLES * recordings[0].header.sample_period as f64;
        for change in &mut self.changes {
            let spreads = measures.each_ref().map(|it| it.methods.get(&change.name));
            if spreads != [None, None] {
                *change = std::mem::take(change).with_spreads(spreads).with_noise(floor);
            }
        }
        let [_, newer] = measures;
        newer.waits
    }

    /// A program makes the same objects in every run, so the only noise is in which of them were sampled.
    fn mark_sampled_counts(&mut self, recordings: [&Recording; 2]) {
        let mut variances = FxHashMap::<String, f64>::default();
        for Recording { profile, .. } in recordings {
            let names: Vec<_> = profile.stacks.frames().iter().map(lasting_name).collect();
            let of_methods = noise::count_variances(&profile.samples, namer(&profile.stacks, &names));
            of_methods.into_iter().for_each(|(name, it)| *variances.entry(name.into()).or_default() += it);
        }
        self.whole = std::mem::take(&mut self.whole).with_noise(noise::margin(variances.values().sum()));
        for change in &mut self.changes {
            if let Some(variance) = variances.get(&change.name) {
                *change = std::mem::take(change).with_noise(noise::margin(*variance));
            }
        }
    }

    fn of_rows(recordings: [&Recording; 2], overlay: &Overlay, counts_objects: bool) -> Self {
        let kind = recordings[0].header.kind;
        let mut warnings: Vec<_> = recordings.iter().flat_map(|recording| recording.warnings.clone()).collect();
        let all = if counts_objects { "All objects" } else { "All time" };
        let [before, after] = match kind {
            Kind::Trace | Kind::Sample => {
                overlay.trees().map(|tree| method_rows(all, &tree, overlay, kind == Kind::Trace))
            }
            Kind::Gc => recordings.map(gc_rows),
            Kind::Memory => recordings.map(|it| site_rows(it, counts_objects)),
            Kind::Causal => shared_points(recordings.map(point_rows), &mut warnings),
        };
        let whole_name = before.first().map(|row| row.name.clone()).unwrap_or_default();
        let mut changes = BTreeMap::<_, Change>::new();
        for (is_after, row) in
            before.into_iter().map(|row| (false, row)).chain(after.into_iter().map(|row| (true, row)))
        {
            let Row { name, file, own, total, count, is_rate } = row;
            let it = changes.entry(name.clone()).or_insert(Change { name, file, is_rate, ..Change::default() });
            let figures = match is_after {
                true => (&mut it.after_ns, &mut it.after_total_ns, &mut it.after_count),
                false => (&mut it.before_ns, &mut it.before_total_ns, &mut it.before_count),
            };
            (*figures.0, *figures.1, *figures.2) =
                (*figures.0 + own, *figures.1 + total, figures.2.saturating_add(count));
        }
        let (whole, changes) = (changes.remove(&whole_name).unwrap_or_default(), changes.into_values().collect());
        Self {
            kind: "diff",
            of: kind,
            warnings,
            whole,
            changes,
            per_request: None,
            counts: Vec::new(),
            machine_factor: None,
        }
    }
}

fn counts(recordings: [&Recording; 2], whole: &Change, is_for_each: bool) -> Vec<Count> {
    let count = |name, [before, after]: [f64; 2]| Count { name, before, after };
    let mean = |figure: fn(&Unit) -> f64| {
        recordings.map(|it| it.profile.units.iter().map(figure).sum::<f64>() / it.profile.units.len() as f64)
    };
    let mut counts = match is_for_each {
        true => vec![count("Objects", mean(|it| it.objects as f64)), count("Queries", mean(|it| it.queries.into()))],
        false => vec![
            count("Calls", [whole.before_count, whole.after_count].map(|it| it as f64)),
            count("Objects", recordings.map(|it| it.objects as f64)),
        ],
    };
    // An older recording may not have counted it.
    counts.retain(|it| it.before > 0.0 && it.after > 0.0);
    counts
}

/// Each of these puts the row for the whole first.
fn method_rows(all: &str, tree: &Tree, overlay: &Overlay, counts_calls: bool) -> Vec<Row> {
    let row = |name: &str, cost: Cost| Row::new(name, cost.weight, if counts_calls { cost.count } else { 0 });
    let method = |it: totals::Method| Row {
        total: it.total.weight,
        file: overlay.files.get(&it.frame).cloned(),
        ..row(&tree.stacks.frame(it.frame).name, it.own)
    };
    [row(all, tree.whole())].into_iter().chain(totals::methods(tree).into_iter().map(method)).collect()
}

fn site_rows(recording: &Recording, counts_objects: bool) -> Vec<Row> {
    let memory = Memory::of(recording);
    let amount = |it: &Retained| if counts_objects { it.objects } else { it.bytes } as Nanos;
    let site = |it: &Retained| Row {
        file: it.file.map(|file| short_path(file, &recording.header.directory).into()),
        ..Row::new(format!("{} from {}", it.class, it.name.unwrap_or("(no Ruby line)")), amount(it), 0)
    };
    let all = if counts_objects { memory.retained.iter().map(amount).sum() } else { memory.total_bytes as Nanos };
    [Row::new("Still alive", all, 0)].into_iter().chain(memory.retained.iter().map(site)).collect()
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
    rows.map(|(name, time, count)| Row::new(name, time, count as u64)).into()
}

fn point_rows(recording: &Recording) -> Vec<Row> {
    let row = |point: Point| {
        let row = Row::new(point.title(), Pace::of(&point, recording).time? as Nanos, recording.visits[&point].visits);
        Some(Row { is_rate: point.kind == PointType::Throughput, ..row })
    };
    recording.points_by_interest().into_iter().filter_map(row).collect()
}

/// A point that one side lacks has no change to speak of.
fn shared_points(mut sides: [Vec<Row>; 2], warnings: &mut Vec<String>) -> [Vec<Row>; 2] {
    let names = sides.each_ref().map(|rows| rows.iter().map(|row| row.name.clone()).collect::<BTreeSet<_>>());
    for (side, age) in ["old", "new"].into_iter().enumerate() {
        let alone: Vec<_> =
            sides[side].extract_if(.., |row| !names[1 - side].contains(&row.name)).map(|row| row.name).collect();
        warnings.extend((!alone.is_empty()).then(|| format!("Only the {age} recording has {}.", alone.join(", "))));
    }
    sides
}
