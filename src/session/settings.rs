//! What the user asked for. The Ruby side checks it and hands it over as JSON.

use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::profile::{Kind, Target};
use crate::sample::scope::Scope;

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
    pub max_slowdown: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub kind: Kind,
    pub command: String,
    pub directory: String,
    pub warmup: Nanos,
    pub duration: Option<Nanos>,
    pub sample_period: Nanos,
    pub scope: Scope,
    pub causal: CausalSettings,
}

/// What a process needs to know to attach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub settings: Settings,
    pub coordinator_pid: u32,
    /// The monotonic clock's reading when the recording began.
    pub origin: Nanos,
}
