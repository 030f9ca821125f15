//! The model that recordings are read into, whatever filled them.

mod experiments;
mod stacks;

pub use experiments::{Measurement, Point, PointType, Stage, Target, Trial};
pub use stacks::{Frame, FrameId, Node, StackId, Stacks};

use serde::{Deserialize, Serialize};

use crate::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Causal,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Causal => "causal",
        }
    }
}

/// What a thread was doing. Recordings store the position, so add new states at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    Running,
    Collecting,
    /// Waiting for the GVL.
    Queued,
    /// Waiting for a lock, a queue or another thread.
    Blocked,
    /// Waiting for I/O, a timer or native code.
    Waiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub stack: StackId,
    pub state: State,
    /// When the time that it stands for ended, from the start of the recording.
    pub at: Nanos,
    pub weight: Nanos,
}
