//! The tables of a trace or a sample recording.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::totals;
use super::tree::Tree;
use crate::Nanos;
use crate::model::{FrameId, Kind, Profile, Sample, StackId, Stacks, State};
use crate::store::load::Recording;

/// Time in each `State`.
#[derive(Clone, Copy, Debug, Default)]
pub struct States(pub [Nanos; State::ALL.len()]);

impl States {
    fn add(&mut self, sample: &Sample) {
        self.0[sample.state as usize] += sample.weight;
    }

    pub fn total(&self) -> Nanos {
        self.0.iter().sum()
    }

    pub fn of(&self, state: State) -> Nanos {
        self.0[state as usize]
    }
}

impl Serialize for States {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        State::ALL.iter().try_for_each(|state| map.serialize_entry(state.key(), &self.of(*state)))?;
        map.end()
    }
}

#[derive(Serialize)]
pub struct Summary<'a> {
    pub warnings: &'a [String],
    pub clock: &'static str,
    /// The sum of all self times.
    pub total_ns: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_cost_ns: Option<f64>,
    #[serde(flatten)]
    pub sampled: Option<Sampled<'a>>,
    /// With `--group-by`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupRow<'a>>,
    pub methods: Vec<MethodRow<'a>>,
    pub threads: Vec<ThreadRow<'a>>,
}

/// What a trace does not know.
#[derive(Serialize)]
pub struct Sampled<'a> {
    pub cpu_ns: Nanos,
    pub idle_ns: Nanos,
    pub states: States,
    pub lines: Vec<LineRow<'a>>,
    pub tags: Vec<TagRow<'a>>,
    pub allocations: Vec<AllocationRow<'a>>,
}

#[derive(Serialize)]
pub struct MethodRow<'a> {
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<u64>,
    pub self_ns: Nanos,
    pub total_ns: Nanos,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_cpu_ns: Option<Nanos>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_cpu_ns: Option<Nanos>,
    /// Of its total time, in the queue for the GVL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gvl_ns: Option<Nanos>,
    /// Of its self time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub states: Option<States>,
}

#[derive(Serialize)]
pub struct LineRow<'a> {
    pub file: &'a str,
    pub line: u32,
    /// Without the queue for the GVL, which is `gvl_ns`.
    pub self_ns: Nanos,
    pub gvl_ns: Nanos,
    pub total_ns: Nanos,
    pub source: Option<&'a str>,
}

#[derive(Default, Serialize)]
pub struct ThreadRow<'a> {
    pub pid: u32,
    pub name: &'a str,
    pub total_ns: Nanos,
    pub cpu_ns: Nanos,
    pub idle_ns: Nanos,
    pub states: States,
}

#[derive(Serialize)]
pub struct GroupRow<'a> {
    pub name: &'a str,
    pub total_ns: Nanos,
}

#[derive(Serialize)]
pub struct TagRow<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub total_ns: Nanos,
}

#[derive(Serialize)]
pub struct AllocationRow<'a> {
    pub file: Option<&'a str>,
    pub line: u32,
    pub class: &'a str,
    /// An estimate, when one in N was sampled.
    pub count: u64,
    pub source: Option<&'a str>,
}

impl<'a> Summary<'a> {
    pub fn of(recording: &'a Recording, tree: &Tree<'a>, idle: &[Sample]) -> Self {
        let (profile, is_trace) = (&recording.profile, recording.header.kind == Kind::Trace);
        let (mut states, mut by_frame) = (States::default(), vec![States::default(); profile.stacks.frames().len()]);
        for sample in &profile.samples {
            states.add(sample);
            profile.stacks.node(sample.stack).into_iter().for_each(|node| by_frame[node.frame.0 as usize].add(sample));
        }
        let method_row = |method: totals::Method| {
            let frame = profile.stacks.frame(method.frame);
            MethodRow {
                name: &frame.name,
                file: Some(frame.file.as_str()).filter(|file| !file.is_empty()),
                line: frame.line,
                calls: is_trace.then_some(method.own.count),
                self_ns: method.own.weight,
                total_ns: method.total.weight,
                self_cpu_ns: (!is_trace).then_some(method.own.cpu),
                total_cpu_ns: (!is_trace).then_some(method.total.cpu),
                gvl_ns: (!is_trace).then_some(method.total.queued),
                states: (!is_trace).then_some(by_frame[method.frame.0 as usize]),
            }
        };
        Self {
            warnings: &recording.warnings,
            clock: recording.header.clock.name(),
            total_ns: tree.whole().weight,
            calls: is_trace.then_some(tree.whole().count),
            call_cost_ns: recording.header.call_cost,
            sampled: (!is_trace).then(|| Sampled {
                cpu_ns: tree.whole().cpu,
                idle_ns: idle.iter().map(|sample| sample.weight).sum(),
                states,
                lines: lines(recording, tree),
                tags: tags(profile),
                allocations: allocations(recording),
            }),
            groups: Vec::new(),
            methods: totals::methods(tree).into_iter().map(method_row).collect(),
            threads: threads(profile, idle),
        }
    }

    /// Each stack's outermost frame stands for its group.
    pub fn add_groups(&mut self, tree: &Tree<'a>) {
        let row = |id: &StackId| {
            let name = &tree.stacks.frame(tree.stacks.node(*id)?.frame).name;
            Some(GroupRow { name: name.split_once('=')?.1, total_ns: tree.total(*id).weight })
        };
        self.groups = tree.children(StackId::EMPTY).iter().filter_map(row).collect();
    }

    pub fn sort_by_total(&mut self) {
        self.methods.sort_by_key(|method| Reverse(method.total_ns));
    }

    pub fn truncate(&mut self, rows: usize) {
        self.methods.truncate(rows);
        if let Some(sampled) = &mut self.sampled {
            sampled.lines.truncate(rows);
            sampled.allocations.truncate(rows);
        }
    }
}

pub fn lines<'a>(recording: &'a Recording, tree: &Tree<'a>) -> Vec<LineRow<'a>> {
    let row = |it: totals::Line<'a>| LineRow {
        file: it.file,
        line: it.line,
        self_ns: it.own.weight - it.own.queued,
        gvl_ns: it.own.queued,
        total_ns: it.total.weight,
        source: recording.source_line(it.file, it.line).map(str::trim),
    };
    totals::lines(tree, recording.header.kind == Kind::Trace).into_iter().map(row).collect()
}

fn threads<'a>(profile: &'a Profile, idle: &[Sample]) -> Vec<ThreadRow<'a>> {
    let mut rows: Vec<_> =
        profile.threads.iter().map(|it| ThreadRow { pid: it.pid, name: &it.name, ..ThreadRow::default() }).collect();
    for sample in &profile.samples {
        let row = &mut rows[sample.thread as usize];
        row.states.add(sample);
        (row.total_ns, row.cpu_ns) = (row.total_ns + sample.weight, row.cpu_ns + sample.cpu);
    }
    idle.iter().for_each(|sample| rows[sample.thread as usize].idle_ns += sample.weight);
    rows.retain(|row| row.total_ns + row.idle_ns > 0);
    rows.sort_by_key(|row| Reverse(row.total_ns));
    rows
}

pub fn tags(profile: &Profile) -> Vec<TagRow<'_>> {
    let mut by_set = vec![0; profile.tags.len() + 1];
    profile.samples.iter().for_each(|sample| by_set[sample.tags as usize] += sample.weight);
    let mut totals = BTreeMap::<_, Nanos>::new();
    for (tags, weight) in profile.tags.iter().zip(&by_set[1..]).filter(|(_, weight)| **weight > 0) {
        for tag in tags {
            let total = totals.entry(tag).or_default();
            *total = total.saturating_add(*weight);
        }
    }
    let mut rows: Vec<_> = totals.into_iter().map(|((key, value), total_ns)| TagRow { key, value, total_ns }).collect();
    rows.sort_by_key(|row| (row.key, Reverse(row.total_ns)));
    rows
}

/// For each stack, its innermost application line, or where there is none, the innermost of any code.
pub fn allocation_sites(stacks: &Stacks) -> Vec<Option<(FrameId, u32)>> {
    stacks.derive(None, |above: Option<(FrameId, u32)>, _, node| {
        let (frame, is_below_application) =
            (stacks.frame(node.frame), above.is_some_and(|it| stacks.frame(it.0).in_scope));
        let is_better = node.line > 0 && !frame.file.is_empty() && (frame.in_scope || !is_below_application);
        if is_better { Some((node.frame, node.line)) } else { above }
    })
}

/// Most objects first.
pub fn allocations(recording: &Recording) -> Vec<AllocationRow<'_>> {
    let Profile { stacks, allocations, classes, .. } = &recording.profile;
    if allocations.is_empty() {
        return Vec::new();
    }
    let sites = allocation_sites(stacks);
    let mut counts = FxHashMap::<_, u64>::default();
    for allocation in allocations {
        let site = sites[allocation.stack.index()].map(|(frame, line)| (stacks.frame(frame).file.as_str(), line));
        *counts.entry((site, classes[allocation.class as usize].as_str())).or_default() += allocation.count;
    }
    let mut rows: Vec<_> = (counts.into_iter())
        .map(|((site, class), count)| AllocationRow {
            file: site.map(|site| site.0),
            line: site.map_or(0, |site| site.1),
            class,
            count,
            source: site.and_then(|(file, line)| recording.source_line(file, line)).map(str::trim),
        })
        .collect();
    rows.sort_by_key(|row| (Reverse(row.count), row.file, row.line, row.class));
    rows
}
