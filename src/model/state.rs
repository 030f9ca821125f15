//! What a thread was doing.

use serde::{Deserialize, Serialize};

/// Recordings store the position, so add new states at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    #[default]
    Running,
    Collecting,
    /// Waiting for the GVL.
    GvlWait,
    /// Waiting for a lock, a queue or another thread.
    LockWait,
    /// Waiting for I/O or a timer.
    OutsideWait,
    /// At work in native code, without the GVL. Recordings have it as an outside wait that took CPU time.
    Native,
}

impl State {
    pub const ALL: [Self; 6] =
        [Self::Running, Self::Collecting, Self::GvlWait, Self::LockWait, Self::OutsideWait, Self::Native];

    pub fn key(self) -> &'static str {
        ["running", "gc", "gvl", "lock", "wait", "native"][self as usize]
    }

    pub fn label(self) -> &'static str {
        ["Running", "GC", "Waiting for the GVL", "Lock or queue", "Outside wait", "Native work"][self as usize]
    }
}
