//! How much of the time each possible target is active. This chooses what to try, and says what
//! looks hot. It never predicts a gain.

mod holders;
pub mod patches;

pub use holders::HeldResource;

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Nanos;
use crate::model::cover::{Cover, members};
use crate::model::{FrameId, Sample, StackId, Stacks, Stage, State, Target};
use crate::replay::Place;

pub const LONG_WAIT: Nanos = crate::SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Presence {
    /// Time during baselines, when no pause distorts it.
    pub undisturbed: f64,
    /// Of that, with the GVL.
    pub running: f64,
    pub total: f64,
    /// Of that, while the program made progress.
    pub measured: f64,
    samples: f64,
    /// Separate waits during baselines.
    pub waits: f64,
    /// The first and last time that it was seen while the program made progress.
    pub seen: Option<(Nanos, Nanos)>,
}

impl Presence {
    fn merge(&mut self, other: &Self) {
        self.undisturbed += other.undisturbed;
        self.running += other.running;
        self.total += other.total;
        self.measured += other.measured;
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
    /// The stretches in which the program made progress, and no experiment ran.
    pub undisturbed: Vec<Range<Nanos>>,
    pub experiments: Vec<Range<Nanos>>,
    /// When the program first and last made progress.
    pub measured: Option<(Nanos, Nanos)>,
}

/// A target, or a line that waits for other threads, as the samples show it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TargetTime {
    pub presence: Presence,
    /// The method itself, or the one around the line.
    pub frame: Option<FrameId>,
    /// For a query, the application line that spends most time in it.
    pub sender: Option<(FrameId, u32)>,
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
    pub holders: BTreeMap<Target, HeldResource>,
}

impl TargetTimes {
    /// The mean number of threads in it: 1 is one thread all of the time.
    pub fn share(&self, presence: &Presence) -> f64 {
        presence.undisturbed / self.baseline_time.max(1.0)
    }

    /// Adds those of `targets` that go by a pattern, or by part of a path.
    pub fn add(&mut self, targets: &[Target], times: &StackTimes, stacks: &Stacks) {
        let by_pattern = |it: &&Target| matches!(it, Target::Query { .. } | Target::Template { .. });
        let missing: Vec<_> =
            targets.iter().filter(by_pattern).filter(|it| !self.targets.contains_key(it)).cloned().collect();
        for missing in missing.chunks(Cover::MOST_TARGETS) {
            let cover = Cover::of(missing, stacks);
            for (stack, state, presence) in times.each() {
                members(cover.at(stack, state))
                    .for_each(|it| self.targets.entry(missing[it].clone()).or_default().presence.merge(presence));
            }
        }
        for target in &missing {
            let mut matching =
                stacks.frames().iter().filter(|frame| target.stands_for(frame)).filter_map(Target::of_frame);
            let only = matching.next().filter(|first| matching.all(|other| other == *first));
            if let Some(only) = only.and_then(|only| self.targets.get(&only).copied()) {
                self.targets.insert(target.clone(), only);
            }
        }
    }
}

impl StackTimes {
    pub fn each(&self) -> impl Iterator<Item = (StackId, State, &Presence)> {
        self.by_stack.iter().map(|(&(stack, state), presence)| (stack, state, presence))
    }

    /// Those at which most of the time without the GVL is work.
    pub fn native_stacks(&self) -> FxHashSet<StackId> {
        let waited = |stack| self.by_stack.get(&(stack, State::OutsideWait)).map_or(0.0, |it| it.total);
        let native = self.each().filter(|(stack, state, it)| *state == State::Native && it.total > waited(*stack));
        native.map(|(stack, ..)| stack).collect()
    }

    /// Of whole runs, which last `length` in all. Their pauses are left out, so no part is disturbed.
    pub fn of_places(places: &[Place], length: Nanos) -> Self {
        let mut times = Self { baseline_time: length, ..Self::default() };
        for place in places {
            let (time, is_tick) = (place.weight as f64, place.is_tick());
            let (running, waits) = if is_tick { (time, 0.0) } else { (0.0, 1.0) };
            let presence =
                Presence { undisturbed: time, running, total: time, measured: time, samples: 1.0, waits, seen: None };
            times.by_stack.entry((place.stack, place.state)).or_default().merge(&presence);
        }
        times
    }

    pub fn enter(&mut self, stage: Stage, at: Nanos) {
        if self.stage == Stage::Baseline {
            self.baseline_time = self.baseline_time.saturating_add((at - self.stage_began).max(0));
            match self.undisturbed.last_mut() {
                Some(last) if last.end >= self.stage_began => last.end = last.end.max(at),
                _ => self.undisturbed.push(self.stage_began..at.max(self.stage_began)),
            }
        }
        self.experiments.extend((self.stage == Stage::Experiment).then_some(self.stage_began..at));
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
            running: if matches!(sample.state, State::OutsideWait | State::Native) { 0.0 } else { undisturbed },
            total: sample.weight as f64,
            measured: if self.stage == Stage::Idle { 0.0 } else { measured as f64 },
            samples: 1.0,
            waits: if is_baseline { sample.count as f64 } else { 0.0 },
            seen: (self.stage != Stage::Idle).then_some((sample.at - measured, sample.at)),
        });
    }

    /// The time under each name, with the first frame of that name.
    pub fn by_frame(&self, stacks: &Stacks) -> FxHashMap<FrameId, Presence> {
        let mut firsts = FxHashMap::default();
        let names: Vec<_> =
            stacks.frames().iter().zip(0..).map(|(frame, id)| *firsts.entry(&frame.name).or_insert(id)).collect();
        // With the last stack that each was counted for, so that recursion counts once.
        let mut found = vec![(Presence::default(), usize::MAX); names.len()];
        let own = self.each().filter(|(_, state, _)| !matches!(state, State::GvlWait | State::LockWait));
        for (place, (stack, _, presence)) in own.enumerate() {
            for node in stacks.walk(stack) {
                let (sum, last) = &mut found[names[node.frame.0 as usize] as usize];
                if std::mem::replace(last, place) != place {
                    sum.merge(presence);
                }
            }
        }
        (0..).map(FrameId).zip(found).filter(|(_, it)| it.1 != usize::MAX).map(|(frame, it)| (frame, it.0)).collect()
    }

    pub fn by_target(&self, stacks: &Stacks) -> TargetTimes {
        let mut times = TargetTimes { baseline_time: self.baseline_time as f64, ..TargetTimes::default() };
        let most = self.running.values().copied().fold(0.0, f64::max);
        let working = self.running.values().filter(|time| **time >= most / 5.0);
        times.working_processes = (most > 0.0).then(|| (working.clone().count(), working.sum()));
        let mut sites = FxHashMap::<_, Presence>::default();
        let mut senders = FxHashMap::<_, f64>::default();
        let innermost_sites = stacks.derive(None, |above, _, node| {
            if node.line > 0 && stacks.frame(node.frame).in_scope { Some((node.frame, node.line)) } else { above }
        });
        let callers = patches::callers(stacks);
        for (stack, state, presence) in self.each() {
            let site = innermost_sites[stack.index()];
            if let Some(caller) = stacks.node(callers[stack.index()]).filter(|_| state == State::OutsideWait) {
                let target = Target::Call { file: stacks.frame(caller.frame).file.clone(), line: caller.line };
                let seen = times.targets.entry(target).or_default();
                seen.presence.merge(presence);
                seen.frame = Some(caller.frame);
            }
            if let Some((frame, line)) = site {
                sites.entry((frame, line, state)).or_default().merge(presence);
            }
            match state {
                State::GvlWait => times.queued += presence.undisturbed,
                State::LockWait => {}
                State::Running | State::Collecting | State::OutsideWait | State::Native => {
                    let query = stacks.node(stack).map(|top| top.frame).filter(|top| stacks.frame(*top).is_query());
                    query.zip(site).into_iter().for_each(|key| *senders.entry(key).or_default() += presence.total);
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
                State::OutsideWait | State::Native => times.targets.entry(Target::Wait { file, line }).or_default(),
                State::Running | State::Collecting => times.targets.entry(Target::Line { file, line }).or_default(),
            };
            note(seen, frame, &presence);
        }
        for (frame, presence) in self.by_frame(stacks) {
            if let Some(target) = Target::of_frame(stacks.frame(frame)) {
                note(times.targets.entry(target).or_default(), frame, &presence);
            }
        }
        let mut senders: Vec<_> = senders.into_iter().collect();
        senders.sort_by(|one, other| one.1.total_cmp(&other.1).then(one.0.cmp(&other.0)));
        for ((query, site), _) in senders {
            let seen = Target::of_frame(stacks.frame(query)).and_then(|target| times.targets.get_mut(&target));
            seen.into_iter().for_each(|seen| seen.sender = Some(site));
        }
        times.holders = holders::find(&self.by_stack, stacks, &times);
        times
    }
}
