//! Narrows and reshapes a recording before any format sees it.

mod idle;
mod stacks;

use regex_lite::Regex;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::model::units::Unit;
use crate::model::{Allocation, Frame, Kind, Profile, Sample, State, Target};
use crate::store::load::Recording;
use crate::words::printable;
use crate::{Error, Nanos, Result};
pub use idle::take as take_idle;
use stacks::Reshaper;

pub const GC_FRAME: &str = "(garbage collection)";
pub const GVL_FRAME: &str = "(waiting for the GVL)";
pub const NO_FRAME: &str = "(no Ruby frame)";
/// The name of the Ruby threads that listen for `attach`, or push.
const OWN_THREAD: &str = "corkscrews";
/// What `--group-by` takes beside the keys of tags.
const GROUPS: [&str; 5] = ["thread", "process", "state", "gem", "file"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Weight {
    #[default]
    Wall,
    Cpu,
    Allocations,
}

#[derive(Clone, Debug, Default)]
pub struct Shape {
    /// Counts library frames as the application code that called them.
    pub fold: bool,
    /// Patterns for a frame's name or file.
    pub focus: Vec<String>,
    pub hide: Vec<String>,
    /// Patterns for a thread's name.
    pub threads: Vec<String>,
    pub pids: Vec<u32>,
    pub tags: Vec<(String, String)>,
    /// With none, every state is kept.
    pub states: Vec<String>,
    /// One of `GROUPS`, or a tag's key.
    pub group_by: Option<String>,
    pub weight: Weight,
    pub keeps_idle: bool,
    /// What is set aside as idle is reshaped too, and does not lose its stack.
    pub keeps_idle_stacks: bool,
    /// Takes the tracer's own cost out.
    pub net: bool,
}

#[derive(Clone, Default)]
struct Patterns(Vec<Regex>);

impl Patterns {
    fn of(patterns: &[String]) -> Result<Self> {
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|error| Error::Usage(format!("{pattern:?} is not a valid pattern: {error}")))
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    fn find(&self, texts: &[&str]) -> bool {
        self.0.iter().any(|pattern| texts.iter().any(|text| pattern.is_match(text)))
    }

    /// With no pattern, everything is admitted.
    fn admit(&self, texts: &[&str]) -> bool {
        self.0.is_empty() || self.find(texts)
    }
}

impl Shape {
    /// Returns the idle time that was set aside.
    pub fn apply(&self, recording: &mut Recording) -> Result<Vec<Sample>> {
        self.refuse_misfits(recording)?;
        self.refuse_unknown_group(&recording.profile)?;
        let (focus, hide) = (Patterns::of(&self.focus)?, Patterns::of(&self.hide)?);
        let Recording { header, profile, .. } = recording;
        let Profile { samples, allocations, stretches, threads, .. } = profile;
        let is_own: Vec<_> = threads.iter().map(|it| it.name == OWN_THREAD).collect();
        samples.retain(|it| !is_own[it.thread as usize]);
        stretches.retain(|it| !is_own[it.thread as usize]);
        allocations.retain(|it| !is_own[it.thread as usize]);
        let was_empty = profile.samples.is_empty() && profile.allocations.is_empty();
        let sets_aside = header.kind == Kind::Sample && !self.keeps_idle && self.weight == Weight::Wall;
        let mut idle = if sets_aside { idle::take(profile) } else { Vec::new() };
        if let Some(cost) = header.call_cost.filter(|_| self.net) {
            take_out_call_cost(profile, cost);
        }
        self.select(profile, &mut idle)?;
        self.weigh(profile, header.kind);
        Reshaper::new(self, header, &profile.stacks, &focus, &hide).apply(profile, &mut idle)?;
        if !was_empty && profile.samples.is_empty() && profile.allocations.is_empty() {
            recording.warn("Nothing in the recording matches these options.");
        }
        let is_chosen = |pid: &u32| self.pids.is_empty() || self.pids.contains(pid);
        recording.collections.retain(|(pid, _)| is_chosen(pid));
        recording.lives.retain(|(pid, _)| is_chosen(pid));
        Ok(idle)
    }

    pub fn refuse_misfits(&self, recording: &Recording) -> Result<()> {
        let kind = recording.header.kind;
        let misfit = match self.weight {
            _ if self.net && recording.header.call_cost.is_none() => "--net needs a trace saved as .cork",
            Weight::Cpu if kind != Kind::Sample => "--weight cpu needs a sample recording; a trace takes --clock",
            Weight::Allocations if !matches!(kind, Kind::Sample | Kind::Memory) => {
                "--weight allocations needs a sample or memory recording"
            }
            _ if !self.states.is_empty() && kind != Kind::Sample => "--state needs a sample recording",
            _ => return Ok(()),
        };
        Err(Error::Usage(misfit.into()))
    }

    fn refuse_unknown_group(&self, profile: &Profile) -> Result<()> {
        let mut keys: Vec<_> = profile.tags.iter().flatten().map(|(key, _)| key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();
        let known = [&GROUPS[..], &keys].concat();
        let refuse = |key| {
            let known = printable(&known[..known.len().min(20)].join(", "));
            Err(Error::Usage(format!("cannot group by {key:?}, since no sample has that tag: use {known}")))
        };
        self.group_by.as_ref().filter(|key| !known.contains(&key.as_str())).map_or(Ok(()), refuse)
    }

    /// Requests and jobs are kept whole, or not at all.
    pub fn select_units(&self, profile: &mut Profile) -> Result<()> {
        let threads = self.admitted_threads(profile)?;
        let is_asked_for = |unit: &Unit| self.tags.iter().all(|tag| tag.0 != unit.tag().0 || *tag == unit.tag());
        profile.units.retain(|unit| threads[unit.thread as usize] && is_asked_for(unit));
        Ok(())
    }

    fn admitted_threads(&self, profile: &Profile) -> Result<Vec<bool>> {
        let names = Patterns::of(&self.threads)?;
        Ok(profile
            .threads
            .iter()
            .map(|it| names.admit(&[&it.name]) && (self.pids.is_empty() || self.pids.contains(&it.pid)))
            .collect())
    }

    fn select(&self, profile: &mut Profile, idle: &mut Vec<Sample>) -> Result<()> {
        let threads = self.admitted_threads(profile)?;
        self.select_units(profile)?;
        let tags: Vec<_> = (0..=profile.tags.len() as u32)
            .map(|tags| self.tags.iter().all(|wanted| profile.tags_of(tags).contains(wanted)))
            .collect();
        let is_wanted = |thread: u32, tagged: u32| threads[thread as usize] && tags[tagged as usize];
        let states = State::ALL.map(|state| self.states.is_empty() || self.states.iter().any(|key| key == state.key()));
        for samples in [&mut profile.samples, idle] {
            samples.retain(|sample| is_wanted(sample.thread, sample.tags) && states[sample.state as usize]);
        }
        profile.allocations.retain(|it| is_wanted(it.thread, it.tags) && states[State::Running as usize]);
        profile.stretches.retain(|stretch| threads[stretch.thread as usize]);
        Ok(())
    }

    fn weigh(&self, profile: &mut Profile, kind: Kind) {
        match (self.weight, kind) {
            (Weight::Cpu, _) => profile.samples.retain_mut(|sample| {
                sample.weight = sample.cpu;
                sample.cpu > 0
            }),
            (Weight::Allocations, _) | (_, Kind::Memory) => {
                let weigh =
                    |it: &Allocation| it.as_sample(if self.weight == Weight::Wall { it.bytes } else { it.count });
                profile.samples = profile.allocations.iter().map(weigh).filter(|it| it.weight > 0).collect();
            }
            (Weight::Wall, _) => {}
        }
    }
}

/// What a report asks of a causal recording.
#[derive(Clone, Default)]
pub struct Question {
    /// With none, it is of every target that the run named or that stands out.
    pub targets: Vec<Target>,
    pub speedups: Vec<u8>,
    focus: Patterns,
    hide: Patterns,
}

impl Question {
    pub fn new(shape: &Shape, targets: Vec<Target>, speedups: Vec<u8>) -> Result<Self> {
        Ok(Self { targets, speedups, focus: Patterns::of(&shape.focus)?, hide: Patterns::of(&shape.hide)? })
    }

    pub fn is_asked(&self) -> bool {
        !self.targets.is_empty() || !self.speedups.is_empty()
    }

    /// Whether it is about the program as a whole.
    pub fn is_open(&self) -> bool {
        self.targets.is_empty()
    }

    /// A line or a wait also goes by the name of the method around it.
    pub fn admits(&self, target: &Target, frame: Option<&Frame>) -> bool {
        let label = target.label();
        let names = frame.map_or([label.as_str(); 3], |frame| [&label, &frame.name, &frame.file]);
        self.focus.admit(&names) && !self.hide.find(&names)
    }
}

/// The clock is read in mid-hook, so each call leaves half of its cost with itself, and half with
/// its caller.
fn take_out_call_cost(profile: &mut Profile, cost: f64) {
    let mut calls_made = FxHashMap::<_, f64>::default();
    for sample in &profile.samples {
        let caller = profile.stacks.node(sample.stack).map(|node| node.parent);
        *calls_made.entry((sample.thread, sample.tags, sample.at, caller)).or_default() += sample.count as f64;
    }
    for sample in &mut profile.samples {
        let made = calls_made.get(&(sample.thread, sample.tags, sample.at, Some(sample.stack))).copied().unwrap_or(0.0);
        sample.weight = (sample.weight - ((sample.count as f64 + made) * cost.max(0.0) / 2.0) as Nanos).max(0);
    }
}
