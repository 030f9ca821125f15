//! The experiment in force, as every profiled process reads it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::Nanos;
use crate::model::{Matcher, Site, Target, TargetKind};

/// What to speed up, and by how many percent. The default is a baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Treatment {
    pub kind: TargetKind,
    pub site: Site,
    pub speedup: u8,
}

impl Treatment {
    pub fn of(target: &Target, speedup: u8) -> Self {
        let Matcher { kind, site } = target.matcher();
        Self { kind, site, speedup }
    }

    pub fn matcher(&self) -> Matcher {
        Matcher { kind: self.kind, site: self.site }
    }

    /// Whether it adds any delay.
    pub fn is_active(&self) -> bool {
        !matches!(self.kind, TargetKind::None | TargetKind::Threads) && self.speedup > 0
    }

    /// The part of `time` in the target that the speedup takes away.
    pub fn saving(&self, time: Nanos) -> Nanos {
        time.saturating_mul(self.speedup.into()) / 100
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Experiment {
    pub id: u64,
    pub treatment: Treatment,
    /// The global delay when it began. Debts from before are forgiven, so that a thread back from
    /// a long wait is not held up for experiments that have ended.
    pub floor: Nanos,
}

#[derive(Default)]
#[repr(C)]
struct Slot {
    kind: AtomicU64,
    key: AtomicU64,
    line: AtomicU64,
    speedup: AtomicU64,
    floor: AtomicI64,
}

/// A writer fills a spare slot and then points readers at it, so one that is killed halfway
/// blocks nobody.
#[derive(Default)]
#[repr(C)]
pub struct CurrentExperiment {
    claimed: AtomicU64,
    published: AtomicU64,
    slots: [Slot; 8],
}

impl CurrentExperiment {
    pub fn begin(&self, treatment: Treatment, floor: Nanos) {
        let id = self.claimed.fetch_add(1, Relaxed) + 1;
        let slot = self.slot(id);
        slot.kind.store(treatment.kind as u64, Release);
        slot.key.store(treatment.site.key, Release);
        slot.line.store(treatment.site.line.into(), Release);
        slot.speedup.store(treatment.speedup.into(), Release);
        slot.floor.store(floor, Release);
        self.published.fetch_max(id, Release);
    }

    pub fn clear(&self) {
        self.slot(self.published.load(Acquire)).kind.store(TargetKind::None as u64, Relaxed);
    }

    pub fn get(&self) -> Experiment {
        loop {
            let id = self.published.load(Acquire);
            let slot = self.slot(id);
            let treatment = Treatment {
                kind: TargetKind::from_number(slot.kind.load(Acquire)).unwrap_or_default(),
                site: Site { key: slot.key.load(Acquire), line: slot.line.load(Acquire) as u32 },
                speedup: slot.speedup.load(Acquire) as u8,
            };
            let floor = slot.floor.load(Acquire);
            if self.published.load(Acquire) == id {
                return Experiment { id, treatment, floor };
            }
        }
    }

    /// Takes up the numbering of `other`, with no target.
    pub fn continue_from(&self, other: &Self, floor: Nanos) {
        let id = other.get().id;
        self.slot(id).floor.store(floor, Relaxed);
        self.claimed.store(id, Relaxed);
        self.published.store(id, Release);
    }

    fn slot(&self, id: u64) -> &Slot {
        &self.slots[id as usize % self.slots.len()]
    }
}
