//! What the user asked for. The Ruby side checks it and hands it over as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::kind::{Clock, Kind};
use super::scope::Scope;
use super::target::Target;
use crate::Nanos;

/// The kinds of target that the planner may choose from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    #[default]
    All,
    Lines,
    Waits,
    Both,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CausalSettings {
    pub targets: Vec<Target>,
    pub speedups: Vec<u8>,
    pub choice: Choice,
    pub progress: Option<String>,
    pub progress_methods: Vec<String>,
    /// Counts progress, and runs no experiment.
    pub is_replay_only: bool,
    /// Lists each request as it ends, and watches for repeated calls throughout.
    pub is_live: bool,
    /// Leaves out the schedule, which only a replay needs.
    pub only_counts: bool,
    pub max_slowdown: Option<f64>,
    /// Asks the database for the plans of the dearest reads.
    pub explains: bool,
    /// How often the command runs, and for how long it is recorded, if that is known.
    pub runs: u32,
    pub duration: Option<Nanos>,
}

impl CausalSettings {
    /// A run that names its targets asks about those alone.
    pub fn watches_calls(&self) -> bool {
        !self.is_replay_only && self.targets.is_empty()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TraceSettings {
    pub clock: Clock,
    pub c_calls: bool,
    /// Only the threads that Ruby admits are traced.
    pub chosen_threads: bool,
    /// And of those, only the first fiber to make a call.
    pub only_fiber: bool,
    /// Patterns for their names.
    pub thread_names: Vec<String>,
    pub call_cost: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MemorySettings {
    /// A busy site has one object in this many followed.
    pub longest_gap: u32,
    /// It ends with a full collection, though the program runs on.
    pub collects: bool,
    /// It does so if no collection has run, since nothing could be told otherwise.
    pub may_collect: bool,
    pub finds_holders: bool,
}

/// A recording that stays on, and is cut into periods.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PeriodSettings {
    pub every: Nanos,
    pub keep: Option<usize>,
    /// The most that the periods in the folder may take.
    pub most_bytes: u64,
    pub saves: bool,
    /// The share of a core that sampling may take in each process.
    pub budget: f64,
}

/// A Pyroscope server.
#[derive(Clone, Debug, Deserialize)]
pub struct PushSettings {
    pub url: String,
    pub app: String,
}

/// How the coordinator came by the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It is a thread of the program.
    #[default]
    Within,
    Launcher,
    Attacher,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub kind: Kind,
    pub role: Role,
    /// It never leaves the coordinator.
    #[serde(skip_serializing)]
    pub command_line: Vec<String>,
    /// The program and its script or task, and none of their arguments.
    #[serde(skip)]
    pub command: String,
    pub directory: String,
    pub cores: usize,
    pub warmup: Nanos,
    /// The warm-up counts from the first request, job or visit, and not from the start.
    pub warms_up_from_progress: bool,
    pub duration: Option<Nanos>,
    pub sample_period: Nanos,
    pub scope: Scope,
    pub causal: CausalSettings,
    pub trace: TraceSettings,
    pub memory: MemorySettings,
    pub periods: Option<PeriodSettings>,
    /// It never leaves the coordinator either.
    #[serde(skip_serializing)]
    pub push: Option<PushSettings>,
    pub omits_source: bool,
    /// Samples one allocation in this many.
    pub allocations: Option<u32>,
}

impl Settings {
    /// Whether it could hold a run from its start to its end.
    pub fn may_be_whole(&self) -> bool {
        let is_cut = self.warmup > 0 || self.warms_up_from_progress || self.role == Role::Attacher;
        self.keeps_schedule() && !self.causal.is_live && !is_cut
    }

    pub fn keeps_schedule(&self) -> bool {
        self.kind == Kind::Causal && !self.causal.only_counts
    }
}

/// How a process finds memory that another has made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SegmentName {
    File(PathBuf),
    SystemV(i32),
}

/// What a process needs to know to attach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttachRequest {
    pub settings: Settings,
    pub shared: SegmentName,
    /// Where the coordinator looks for mailboxes.
    pub folders: Vec<PathBuf>,
    pub coordinator_pid: u32,
    /// The monotonic clock's reading when the recording began.
    pub origin: Nanos,
    /// So many system call filters are known to let the monitor ask for punctual wake-ups.
    pub harmless_filters: Option<u32>,
}
