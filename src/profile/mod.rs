//! The model that recordings are read into, whatever filled them.

mod collections;
mod experiments;
mod samples;
mod stacks;

pub use collections::{Collection, MajorCause, Trigger};
pub use experiments::{Measurement, Point, PointType, Stage, Target, Trial};
pub use samples::{Allocation, Profile, Sample, State, Stretch, Tags, Thread};
pub use stacks::{Frame, FrameId, Node, StackId, Stacks};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Causal,
    Trace,
    Sample,
    Gc,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["causal", "trace", "sample", "gc"][self as usize]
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
