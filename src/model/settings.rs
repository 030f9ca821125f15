//! What the user asked for. The Ruby side checks it and hands it over as JSON.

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
    pub only_watches: bool,
    /// Leaves out the schedule, which only a replay needs.
    pub only_counts: bool,
    pub max_slowdown: Option<f64>,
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
    pub finds_holders: bool,
}

/// A recording that stays on, and is cut into periods.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PeriodSettings {
    pub every: Nanos,
    pub keep: Option<usize>,
    pub saves: bool,
    pub pushes: bool,
    /// The share of a core that sampling may take in each process.
    pub budget: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub kind: Kind,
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
    pub omits_source: bool,
    /// Samples one allocation in this many.
    pub allocations: Option<u32>,
}

/// What a process needs to know to attach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttachRequest {
    pub settings: Settings,
    /// The id of the state in shared memory.
    pub shared: u32,
    pub coordinator_pid: u32,
    /// The monotonic clock's reading when the recording began.
    pub origin: Nanos,
}

impl AttachRequest {
    /// It travels in the environment, so it leaves out what only the coordinator needs.
    pub fn new(settings: &Settings, shared: u32, coordinator_pid: u32, origin: Nanos) -> Self {
        Self { settings: Settings { command: String::new(), ..settings.clone() }, shared, coordinator_pid, origin }
    }
}
