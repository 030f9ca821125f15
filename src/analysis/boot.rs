//! The loading of code: by gem, by initializer and as a tree of files.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::tree::{Cost, Tree, Visit};
use crate::Nanos;
use crate::experiment::candidates::is_launcher;
use crate::model::naming::{COMPILING, gem_of};
use crate::model::{Frame, FrameId, Node, StackId, Stacks};
use crate::replay::{Replayed, WholeReplay};
use crate::store::load::Recording;

/// A run that spends less of its time on loading has no boot to speak of.
const NOTABLE_SHARE: f64 = 0.15;
const MOST_ROWS: usize = 12;
const MOST_FILES: usize = 60;

#[derive(Debug, Serialize)]
pub struct Boot {
    /// In one run, like all of these times.
    #[serde(flatten)]
    pub time: LoadTimes,
    /// By how much the run would be shorter with no searching and no compiling, replayed. A cache such as Bootsnap gives a part of that.
    pub cache_saves_ns: Option<Nanos>,
    pub gems: Vec<BootRow>,
    pub initializers: Vec<BootRow>,
    /// The dearest, each followed by those that it loads.
    pub files: Vec<FileRow>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LoadTimes {
    pub searching_ns: Nanos,
    pub compiling_ns: Nanos,
    pub running_ns: Nanos,
}

#[derive(Debug, Serialize)]
pub struct BootRow {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// With all that it loads.
    pub total_ns: Nanos,
    /// By how much the run would be shorter without it, replayed.
    pub saves_ns: Option<Nanos>,
}

#[derive(Debug, Serialize)]
pub struct FileRow {
    pub file: String,
    pub depth: usize,
    /// With the files that it loads.
    #[serde(flatten)]
    pub time: LoadTimes,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum LoadStep {
    #[default]
    Outside,
    Searching,
    Compiling,
    Running,
}

/// What a stack is in the middle of.
#[derive(Clone, Copy, Default)]
struct Loading {
    step: LoadStep,
    /// In the tree of files.
    file: StackId,
    initializer: Option<FrameId>,
}

struct Loads<'a> {
    recording: &'a Recording,
    by_stack: Vec<Loading>,
    files: Stacks,
    runs: Nanos,
}

impl LoadTimes {
    pub fn total(&self) -> Nanos {
        self.searching_ns + self.compiling_ns + self.running_ns
    }

    fn add(&mut self, step: LoadStep, time: Nanos) {
        match step {
            LoadStep::Outside => {}
            LoadStep::Searching => self.searching_ns += time,
            LoadStep::Compiling => self.compiling_ns += time,
            LoadStep::Running => self.running_ns += time,
        }
    }
}

impl Boot {
    pub fn of_samples(recording: &Recording, rows: Option<usize>) -> Self {
        let samples = recording.profile.samples.iter().map(|it| (it.stack, it.weight));
        Loads::of(recording, recording.runs.len()).sum_up(&samples.collect::<Vec<_>>(), None, rows)
    }

    pub fn of_run(recording: &Recording, replay: &WholeReplay) -> Option<Self> {
        let (loads, times) =
            (Loads::of(recording, replay.runs()), replay.places().iter().map(|it| (it.stack, it.weight)));
        let loading: Nanos =
            times.clone().filter(|it| loads.by_stack[it.0.index()].step != LoadStep::Outside).map(|it| it.1).sum();
        let is_notable = (loading / loads.runs) as f64 >= NOTABLE_SHARE * replay.length() as f64;
        is_notable.then(|| loads.sum_up(&times.collect::<Vec<_>>(), Some(replay), None))
    }

    pub fn without_savings(mut self) -> Self {
        self.gems.iter_mut().chain(&mut self.initializers).for_each(|row| row.saves_ns = None);
        Self { cache_saves_ns: None, ..self }
    }
}

impl<'a> Loads<'a> {
    fn of(recording: &'a Recording, runs: usize) -> Self {
        let (stacks, mut files) = (&recording.profile.stacks, Stacks::default());
        let phases: Vec<_> = stacks.frames().iter().map(load_step_of).collect();
        let is_initializer =
            stacks.per_frame(|frame| frame.as_section().is_some_and(|(kind, _)| kind == "initializer"));
        let by_stack = stacks.derive(Loading::default(), |above, _, node| {
            let frame = stacks.frame(node.frame);
            match phases[node.frame.0 as usize] {
                _ if is_initializer(node) => {
                    Loading { step: LoadStep::Running, initializer: above.initializer.or(Some(node.frame)), ..above }
                }
                // A command's own file lasts as long as the program, and so does a suite that one runs.
                Some(LoadStep::Running) if is_launcher(frame) => Loading::default(),
                Some(step @ (LoadStep::Running | LoadStep::Compiling))
                    if above.step != LoadStep::Outside && frame.has_source() && !frame.is_method() =>
                {
                    let frame = files.intern_frame(Frame { name: String::new(), line: 0, ..frame.clone() });
                    Loading { step, file: files.intern(Node { parent: above.file, frame, line: 0 }), ..above }
                }
                Some(step) if step == LoadStep::Searching || above.step != LoadStep::Outside => {
                    Loading { step, ..above }
                }
                _ => above,
            }
        });
        Self { recording, by_stack, files, runs: runs.max(1) as Nanos }
    }

    /// With a `replay`, `times` are its places.
    fn sum_up(&self, times: &[(StackId, Nanos)], replay: Option<&WholeReplay>, rows: Option<usize>) -> Boot {
        let (stacks, mut by_file) = (&self.recording.profile.stacks, vec![LoadTimes::default(); self.files.id_count()]);
        let mut by_initializer = BTreeMap::<_, Nanos>::new();
        for (loading, time) in times.iter().map(|(stack, time)| (self.by_stack[stack.index()], time / self.runs)) {
            by_file[loading.file.index()].add(loading.step, time);
            loading.initializer.into_iter().for_each(|it| *by_initializer.entry(it).or_default() += time);
        }
        for (id, node) in self.files.nodes().rev() {
            let (own, parent) = (by_file[id.index()], &mut by_file[node.parent.index()]);
            let phases = [
                (LoadStep::Searching, own.searching_ns),
                (LoadStep::Compiling, own.compiling_ns),
                (LoadStep::Running, own.running_ns),
            ];
            phases.into_iter().for_each(|(step, time)| parent.add(step, time));
        }
        let saving =
            |is_in: &dyn Fn(Loading) -> bool| replay?.saving(times.iter().map(|it| is_in(self.by_stack[it.0.index()])));
        let initializer = |(id, total_ns): (FrameId, Nanos)| {
            let (frame, saves_ns) = (stacks.frame(id), saving(&|it| it.initializer == Some(id)));
            let (name, file) =
                (frame.as_section().map_or("", |it| it.1).into(), Some(frame.file.clone()).filter(|it| !it.is_empty()));
            BootRow { name, line: file.as_ref().map(|_| frame.line), file, total_ns, saves_ns }
        };
        let gem = |((name, file), total_ns): ((&str, &str), Nanos)| {
            let is_under = self.files.derive(false, |above, _, node| above || self.gem(node) == name);
            let saves_ns = saving(&|it| is_under[it.file.index()]);
            BootRow { name: name.into(), file: Some(file.into()), line: Some(1), total_ns, saves_ns }
        };
        Boot {
            time: by_file[0],
            cache_saves_ns: saving(&|it| matches!(it.step, LoadStep::Searching | LoadStep::Compiling)),
            gems: dearest(self.by_gem(&by_file), rows).map(gem).collect(),
            initializers: dearest(by_initializer.into_iter().collect(), rows).map(initializer).collect(),
            files: self.tree(&by_file, rows.unwrap_or(MOST_FILES)),
        }
    }

    fn gem(&self, node: &Node) -> &str {
        gem_of(self.files.frame(node.frame), &self.recording.header.directory)
    }

    /// Each gem with its first file, and the time from where anything else enters it.
    fn by_gem(&self, by_file: &[LoadTimes]) -> Vec<((&str, &str), Nanos)> {
        let mut gems = BTreeMap::<&str, (&str, Nanos)>::new();
        for (id, node) in self.files.nodes().filter(|(_, node)| !self.gem(node).starts_with('(')) {
            if self.files.walk(node.parent).all(|above| self.gem(above) != self.gem(node)) {
                gems.entry(self.gem(node)).or_insert((&self.files.frame(node.frame).file, 0)).1 +=
                    by_file[id.index()].total();
            }
        }
        gems.into_iter().map(|(name, (file, time))| ((name, file), time)).collect()
    }

    fn tree(&self, by_file: &[LoadTimes], most: usize) -> Vec<FileRow> {
        let own = |id: StackId| by_file[id.index()].total();
        let mut costs: Vec<_> =
            self.files.nodes().map(|(id, _)| (id, Cost { weight: own(id), ..Cost::default() })).collect();
        self.files.nodes().for_each(|(id, node)| {
            node.parent.index().checked_sub(1).into_iter().for_each(|it| costs[it].1.weight -= own(id))
        });
        let (tree, mut rows, mut depth) = (Tree::of(&self.files, costs), Vec::new(), 0);
        tree.walk(tree.threshold(most).max(0), |visit| match visit {
            Visit::Enter(id, node) => {
                rows.push(FileRow {
                    file: self.files.frame(node.frame).file.clone(),
                    depth,
                    time: by_file[id.index()],
                });
                depth += 1;
            }
            Visit::Leave(_) => depth -= 1,
        });
        rows
    }
}

fn dearest<K>(mut times: Vec<(K, Nanos)>, rows: Option<usize>) -> impl Iterator<Item = (K, Nanos)> {
    times.sort_by_key(|it| Reverse(it.1));
    times.into_iter().filter(|it| it.1 > 0).take(rows.unwrap_or(MOST_ROWS))
}

fn load_step_of(frame: &Frame) -> Option<LoadStep> {
    match frame.owner_and_method() {
        _ if frame.is_top_level() => Some(LoadStep::Running),
        _ if frame.name == COMPILING => Some(LoadStep::Compiling),
        (_, "load_iseq") => Some(LoadStep::Compiling),
        ("Kernel", "require" | "require_relative" | "load") if !frame.is_block() => Some(LoadStep::Searching),
        _ => None,
    }
}
