//! One process of a run, from its start to its end.

use std::ops::Range;

use crate::model::StackId;
use crate::{MILLISECOND, Nanos};

/// A process's end is seen by looking now and then, and its parent takes a moment to wake.
pub const SLACK: Nanos = 40 * MILLISECOND;

pub struct Process {
    pub parent: u32,
    pub life: Range<Nanos>,
    /// Whether its end was seen, and is not only the last that was heard of it.
    pub has_known_end: bool,
    pub command: Option<u32>,
    /// One for each Ruby that it has been, as places among the timelines.
    pub rubies: Vec<usize>,
    pub started: u32,
    pub ended: u32,
    /// Where its nearest Ruby ancestor waited for it.
    pub awaited_at: Option<(StackId, u32, u32)>,
}
