//! One run of the garbage collector.

use serde::{Deserialize, Serialize};

use crate::Nanos;

/// CRuby's `gc_by`. Recordings store the position, so add new ones at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trigger {
    #[default]
    Other,
    NewObject,
    Malloc,
    Method,
    CApi,
    Stress,
}

impl Trigger {
    pub const ALL: [Self; 6] = [Self::Other, Self::NewObject, Self::Malloc, Self::Method, Self::CApi, Self::Stress];

    pub fn name(self) -> &'static str {
        ["other", "newobj", "malloc", "method", "capi", "stress"][self as usize]
    }
}

/// CRuby's `major_by`. Recordings store the position, so add new ones at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum MajorCause {
    #[default]
    Other,
    NoFree,
    OldGeneration,
    Shady,
    Force,
    OldMalloc,
}

impl MajorCause {
    pub const ALL: [Self; 6] =
        [Self::Other, Self::NoFree, Self::OldGeneration, Self::Shady, Self::Force, Self::OldMalloc];

    pub fn name(self) -> &'static str {
        ["other", "nofree", "oldgen", "shady", "force", "oldmalloc"][self as usize]
    }
}

/// Recordings store the fields in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collection {
    /// `GC.count` once it had begun.
    pub number: u64,
    pub at: Nanos,
    /// The CPU time that the process had used by then.
    pub cpu_at: Nanos,
    pub trigger: Trigger,
    /// `None` for a minor collection.
    pub major: Option<MajorCause>,
    pub has_finalizer: bool,
    pub immediate_sweep: bool,
    pub mark: Nanos,
    pub sweep: Nanos,
    pub pauses: u32,
    pub longest_pause: Nanos,
    pub malloc_increase: u64,
    pub malloc_limit: u64,
    /// As it began.
    pub pages: u64,
    /// Objects from before it that it did not free. `None` until its sweep has ended.
    pub survivors: Option<u64>,
    pub moved: u64,
}

impl Collection {
    const PAGE_BYTES: u64 = 65_536;

    /// The sum of its pauses.
    pub fn time(&self) -> Nanos {
        self.mark + self.sweep
    }

    pub fn heap_bytes(&self) -> u64 {
        self.pages.saturating_mul(Self::PAGE_BYTES)
    }
}
