//! What changed between two recordings of one kind.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::gc::Gc;
use super::memory::{Memory, Retained};
use super::noise::Blocks;
use super::pace::Pace;
use super::totals;
use super::tree::{Cost, Tree};
use crate::Nanos;
use crate::model::naming::short_path;
use crate::model::{Frame, FrameId, Kind, Node, Point, PointType, StackId, Stacks};
use crate::stats::{MISS, Spread, student_t};
use crate::store::load::Recording;

/// A change of fewer samples than this is chance, whatever their spread.
const FEWEST_SAMPLES: f64 = 3.0;

#[derive(Debug, Default, Serialize)]
pub struct Change {
    pub name: String,
    pub file: Option<String>,
    /// With what it calls.
    pub before_total_ns: Nanos,
    pub after_total_ns: Nanos,
    /// The times are those of one visit to a throughput point.
    pub is_rate: bool,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
    /// Calls, visits or collections.
    pub before_count: u64,
    pub after_count: u64,
    /// Two recordings of the same program could differ by this much. `None` where that is unknown.
    pub noise_ns: Option<Nanos>,
    pub within_noise: bool,
}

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
}

/// The call paths of both, joined by name, since lines and folders move between versions.
pub struct Overlay {
    pub stacks: Stacks,
    /// As the newer recording has them, shortened.
    pub files: FxHashMap<FrameId, String>,
    costs: [Vec<(StackId, Cost)>; 2],
}

impl Change {
    fn importance(&self) -> impl Ord + use<> {
        (self.within_noise, Reverse(self.after_ns.abs_diff(self.before_ns)))
    }

    pub fn percent(&self) -> f64 {
        100.0 * (self.after_ns - self.before_ns) as f64 / self.before_ns.max(1) as f64
    }

    fn with_noise(self, spreads: [Option<&Spread>; 2], floor: f64) -> Self {
        let [before, after] = spreads.map(|spread| spread.copied().unwrap_or_default());
        let chance =
            student_t(before.count.max(after.count) - 1, MISS) * before.standard_error.hypot(after.standard_error);
        let noise = chance.max(floor) as Nanos;
        Self { noise_ns: Some(noise), within_noise: self.after_ns.abs_diff(self.before_ns) <= noise as u64, ..self }
    }
}

/// A sample recording's measure, as a whole and by each method's self time.
struct Measure {
    whole: Option<Spread>,
    methods: FxHashMap<String, Spread>,
}

impl Measure {
    fn of(blocks: &Blocks, stacks: &Stacks) -> Self {
        let names: Vec<_> = stacks.frames().iter().map(lasting_name).collect();
        let methods = blocks.spreads(|it| stacks.node(it.stack).map_or("", |node| &names[node.frame.0 as usize]));
        Self {
            whole: blocks.spreads(|_| ()).remove(&()),
            methods: methods.into_iter().map(|(name, it)| (name.into(), it)).collect(),
        }
    }
}

impl PerRequest {
    fn of(recordings: [&Recording; 2]) -> Option<Self> {
        let measure = |it: &Recording| Some(Measure::of(&Blocks::by_unit(&it.profile)?, &it.profile.stacks));
        let measures = [measure(recordings[0])?, measure(recordings[1])?];
        let change = |name: &str, spreads: [Option<&Spread>; 2]| {
            let [before_ns, after_ns] = spreads.map(|spread| spread.map_or(0, |it| it.mean as Nanos));
            Change { name: name.into(), before_ns, after_ns, ..Change::default() }.with_noise(spreads, 0.0)
        };
        let names: BTreeSet<_> = measures.iter().flat_map(|it| it.methods.keys()).collect();
        let mut changes: Vec<_> =
            names.into_iter().map(|name| change(name, measures.each_ref().map(|it| it.methods.get(name)))).collect();
        changes.sort_by_key(Change::importance);
        let name = format!("For each {}", recordings[0].profile.units[0].whole.trim_end_matches('s'));
        let [before_count, after_count] = recordings.map(|it| it.profile.units.len() as u64);
        Some(Self {
            whole: Change {
                before_count,
                after_count,
                ..change(&name, measures.each_ref().map(|it| it.whole.as_ref()))
            },
            changes,
        })
    }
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

fn lasting_name(frame: &Frame) -> String {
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
    pub fn of(recordings: [&Recording; 2], overlay: &Overlay) -> Self {
        let kind = recordings[0].header.kind;
        let mut warnings: Vec<_> = recordings.iter().flat_map(|recording| recording.warnings.clone()).collect();
        let [before, after] = match kind {
            Kind::Trace | Kind::Sample => overlay.trees().map(|tree| method_rows(&tree, overlay, kind == Kind::Trace)),
            Kind::Gc => recordings.map(gc_rows),
            Kind::Memory => recordings.map(site_rows),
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
        let mut whole = changes.remove(&whole_name).unwrap_or_default();
        let mut changes: Vec<_> = changes.into_values().collect();
        if kind == Kind::Sample && recordings.iter().all(|it| !it.profile.samples.is_empty()) {
            let measures = recordings.map(|it| Measure::of(&Blocks::by_time(&it.profile), &it.profile.stacks));
            whole = whole.with_noise(measures.each_ref().map(|it| it.whole.as_ref()), 0.0);
            let floor = FEWEST_SAMPLES * recordings[0].header.sample_period as f64;
            let mark = |change: Change| {
                let spreads = measures.each_ref().map(|it| it.methods.get(&change.name));
                if spreads == [None, None] { change } else { change.with_noise(spreads, floor) }
            };
            changes = changes.into_iter().map(mark).collect();
        }
        changes.sort_by_key(Change::importance);
        Self {
            kind: "diff",
            of: kind,
            warnings,
            whole,
            changes,
            per_request: PerRequest::of(recordings).filter(|_| kind == Kind::Sample),
        }
    }
}

/// Each of these puts the row for the whole first.
fn method_rows(tree: &Tree, overlay: &Overlay, counts_calls: bool) -> Vec<Row> {
    let row = |name: &str, cost: Cost| Row::new(name, cost.weight, if counts_calls { cost.count } else { 0 });
    let method = |it: totals::Method| Row {
        total: it.total.weight,
        file: overlay.files.get(&it.frame).cloned(),
        ..row(&tree.stacks.frame(it.frame).name, it.own)
    };
    [row("All time", tree.whole())].into_iter().chain(totals::methods(tree).into_iter().map(method)).collect()
}

fn site_rows(recording: &Recording) -> Vec<Row> {
    let memory = Memory::of(recording);
    let site = |it: &Retained| Row {
        file: it.file.map(|file| short_path(file, &recording.header.directory).into()),
        ..Row::new(format!("{} from {}", it.class, it.name.unwrap_or("(no Ruby line)")), it.bytes as Nanos, 0)
    };
    [Row::new("Still alive", memory.total_bytes as Nanos, 0)]
        .into_iter()
        .chain(memory.retained.iter().map(site))
        .collect()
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
