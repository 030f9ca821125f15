//! The kinds of recording, and the clocks that they keep.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Causal,
    Trace,
    Sample,
    Gc,
    Memory,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["causal", "trace", "sample", "gc", "memory"][self as usize]
    }

    pub fn takes_samples(self) -> bool {
        matches!(self, Self::Causal | Self::Sample)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    #[default]
    Wall,
    /// The CPU time of the whole process.
    Process,
    /// Each thread's own CPU time.
    Thread,
}

impl Clock {
    pub fn name(self) -> &'static str {
        ["wall", "process", "thread"][self as usize]
    }
}
