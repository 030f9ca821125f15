//! How much of the time each possible target is active. This chooses what to try, and says what
//! looks hot. It never predicts a gain.

mod holders;

pub use holders::Holder;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Nanos;
use crate::model::{FrameId, Sample, StackId, Stacks, Stage, State, Target};

pub const LONG_WAIT: Nanos = crate::SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Presence {
    /// Time during baselines, when no pause distorts it.
    pub undisturbed: f64,
    pub total: f64,
    samples: f64,
    /// Separate waits during baselines.
    pub waits: f64,
    /// The first and last time that it was seen while the program made progress.
    pub seen: Option<(Nanos, Nanos)>,
}

impl Presence {
    fn merge(&mut self, other: &Self) {
        self.undisturbed += other.undisturbed;
        self.total += other.total;
        self.samples += other.samples;
        self.waits += other.waits;
        self.seen = match (self.seen, other.seen) {
            (Some(own), Some(other)) => Some((own.0.min(other.0), own.1.max(other.1))),
            (own, other) => own.or(other),
        };
    }

    /// For a long wait, its usual length.
    pub fn mean_sample(&self) -> Nanos {
        (self.total / self.samples.max(1.0)) as Nanos
    }
}

#[derive(Default)]
pub struct StackTimes {
    by_stack: FxHashMap<(StackId, State), Presence>,
    /// For each process, the time with the GVL during baselines.
    running: FxHashMap<u32, f64>,
    stage: Stage,
    stage_began: Nanos,
    baseline_time: Nanos,
    /// When the program first and last made progress.
    pub measured: Option<(Nanos, Nanos)>,
}

/// A target, or a line that waits for other threads, as the samples show it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TargetTime {
    pub presence: Presence,
    /// The method itself, or the one around the line.
    pub frame: Option<FrameId>,
}

#[derive(Default)]
pub struct TargetTimes {
    pub targets: BTreeMap<Target, TargetTime>,
    /// Waits for a lock, a queue or a thread: effects of other code, and so no targets.
    pub blocked: BTreeMap<(String, u32), TargetTime>,
    /// The time spent queueing for the GVL during baselines.
    pub queued: f64,
    pub baseline_time: f64,
    /// How many processes do the work, and their time with the GVL. A server's master is not one.
    pub working_processes: Option<(usize, f64)>,
    pub holders: BTreeMap<Target, Holder>,
}

impl TargetTimes {
    /// The mean number of threads in it: 1 is one thread all of the time.
    pub fn share(&self, presence: &Presence) -> f64 {
        presence.undisturbed / self.baseline_time.max(1.0)
    }
}

impl StackTimes {
    pub fn enter(&mut self, stage: Stage, at: Nanos) {
        if self.stage == Stage::Baseline {
            self.baseline_time = self.baseline_time.saturating_add((at - self.stage_began).max(0));
        }
        if (self.stage, stage) != (Stage::Idle, Stage::Idle) {
            self.measured = Some((self.measured.map_or(at, |(first, _)| first), at));
        }
        (self.stage, self.stage_began) = (stage, at);
    }

    pub fn add(&mut self, sample: &Sample, pid: u32) {
        // A wait that began while the program booted says nothing about its progress.
        let first = self.measured.map_or(sample.at, |(first, _)| first);
        let measured = sample.weight.min(sample.at - first).max(0);
        let is_baseline = self.stage == Stage::Baseline;
        if is_baseline && matches!(sample.state, State::Running | State::Collecting) {
            *self.running.entry(pid).or_default() += measured as f64;
        }
        // A wait that outlasts many trials belongs to baselines only as far as they filled the time.
        let undisturbed = match measured {
            LONG_WAIT.. => measured as f64 * self.baseline_time as f64 / (sample.at - first) as f64,
            _ if is_baseline => measured as f64,
            _ => 0.0,
        };
        self.by_stack.entry((sample.stack, sample.state)).or_default().merge(&Presence {
            undisturbed,
            total: sample.weight as f64,
            samples: 1.0,
            waits: if is_baseline { sample.count as f64 } else { 0.0 },
            seen: (self.stage != Stage::Idle).then_some((sample.at - measured, sample.at)),
        });
    }

    pub fn by_target(&self, stacks: &Stacks) -> TargetTimes {
        let mut times = TargetTimes { baseline_time: self.baseline_time as f64, ..TargetTimes::default() };
        let most = self.running.values().copied().fold(0.0, f64::max);
        let working = self.running.values().filter(|time| **time >= most / 5.0);
        times.working_processes = (most > 0.0).then(|| (working.clone().count(), working.sum()));
        let mut sites = FxHashMap::<_, Presence>::default();
        let mut methods = FxHashMap::<FrameId, Presence>::default();
        let mut on_stack = FxHashSet::default();
        for (&(stack, state), presence) in &self.by_stack {
            if let Some(node) = stacks.sites(stack).next() {
                sites.entry((node.frame, node.line, state)).or_default().merge(presence);
            }
            match state {
                State::GvlWait => times.queued += presence.undisturbed,
                State::LockWait => {}
                State::Running | State::Collecting | State::OutsideWait => {
                    on_stack.clear();
                    for node in stacks.walk(stack).filter(|node| on_stack.insert(node.frame)) {
                        methods.entry(node.frame).or_default().merge(presence);
                    }
                }
            }
            if state == State::Collecting {
                times.targets.entry(Target::Gc).or_default().presence.merge(presence);
            }
        }
        let note = |seen: &mut TargetTime, frame, presence: &Presence| {
            seen.presence.merge(presence);
            seen.frame = seen.frame.max(Some(frame));
        };
        for ((frame, line, state), presence) in sites {
            let file = stacks.frame(frame).file.clone();
            let seen = match state {
                State::GvlWait => continue,
                State::LockWait => times.blocked.entry((file, line)).or_default(),
                State::OutsideWait => times.targets.entry(Target::Wait { file, line }).or_default(),
                State::Running | State::Collecting => times.targets.entry(Target::Line { file, line }).or_default(),
            };
            note(seen, frame, &presence);
        }
        for (frame, presence) in methods.iter().filter(|(frame, _)| stacks.frame(**frame).is_method()) {
            let name = stacks.frame(*frame).name.clone();
            note(times.targets.entry(Target::Method { name }).or_default(), *frame, presence);
        }
        times.holders = holders::find(&self.by_stack, stacks, &times);
        times
    }
}
