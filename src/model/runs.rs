//! The runs of a recording's command, and the processes that were seen in them.

use serde::{Deserialize, Serialize};

use crate::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub pid: u32,
    pub began: Nanos,
    pub ended: Nanos,
    /// It ended by itself, and was recorded from its start.
    pub is_whole: bool,
}

/// A process of the command's family, Ruby or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub pid: u32,
    pub parent: u32,
    /// Never its arguments.
    pub program: String,
    pub began: Nanos,
    pub ended: Nanos,
}
