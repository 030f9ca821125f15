//! What stays alive in one process, over time.

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// One look at the followed objects, and at the process around them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Census {
    pub at: Nanos,
    /// Collections so far in the recording.
    pub collections: u64,
    /// A major collection has just ended, so no old garbage is counted.
    pub is_after_major: bool,
    pub allocated_objects: u64,
    pub resident_bytes: u64,
    pub heap_bytes: u64,
    /// Both 0 under an allocator that does not tell.
    pub malloc_used: u64,
    pub malloc_free: u64,
    /// Taken from malloc for objects since the last collection, which may all be garbage.
    #[serde(skip)]
    pub uncollected_bytes: u64,
}

/// What one followed object stands for. All 0 once it has died.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub objects: u32,
    pub bytes: u64,
    /// Without spare capacity, which comes in steps that would hide a steady rise.
    pub filled: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Resize {
    /// The first census that saw it.
    pub census: usize,
    /// An allocation's `id`.
    pub object: u32,
    pub size: Size,
}

#[derive(Default)]
pub struct Heap {
    pub pid: u32,
    pub censuses: Vec<Census>,
    pub resizes: Vec<Resize>,
    /// For some objects, the path that keeps them alive.
    pub holders: Vec<(u32, String)>,
}

impl Heap {
    pub fn has_collected(&self) -> bool {
        self.censuses.last().is_some_and(|last| last.collections > 0)
    }
}
