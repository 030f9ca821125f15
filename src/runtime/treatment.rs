//! The experiment in force, as every profiled process reads it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Nanos;
use crate::atomic::Word;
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
struct Slot<W> {
    kind: W,
    key: W,
    line: W,
    speedup: W,
    floor: W,
}

/// A writer fills a spare slot and then points readers at it, so one that is killed halfway
/// blocks nobody.
#[repr(C)]
pub struct CurrentExperiment<W = AtomicU64, const SLOTS: usize = 8> {
    claimed: W,
    published: W,
    slots: [Slot<W>; SLOTS],
}

impl<W: Word, const SLOTS: usize> Default for CurrentExperiment<W, SLOTS> {
    fn default() -> Self {
        Self { claimed: W::default(), published: W::default(), slots: std::array::from_fn(|_| Slot::default()) }
    }
}

impl<W: Word, const SLOTS: usize> CurrentExperiment<W, SLOTS> {
    pub fn begin(&self, treatment: Treatment, floor: Nanos) {
        let id = self.claimed.increment() + 1;
        let slot = self.slot(id);
        slot.kind.store(treatment.kind as u64, Release);
        slot.key.store(treatment.site.key, Release);
        slot.line.store(treatment.site.line.into(), Release);
        slot.speedup.store(treatment.speedup.into(), Release);
        slot.floor.store(floor as u64, Release);
        self.published.raise_to(id, Release);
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
            let floor = slot.floor.load(Acquire) as Nanos;
            if self.published.load(Acquire) == id {
                return Experiment { id, treatment, floor };
            }
        }
    }

    /// Takes up the numbering of `other`, with no target.
    pub fn continue_from(&self, other: &Self, floor: Nanos) {
        let id = other.get().id;
        self.slot(id).floor.store(floor as u64, Relaxed);
        self.claimed.store(id, Relaxed);
        self.published.store(id, Release);
    }

    fn slot(&self, id: u64) -> &Slot<W> {
        &self.slots[id as usize % self.slots.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With two slots, the third experiment overwrites the first.
    #[test]
    fn a_reader_never_mixes_two_experiments() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(1);
        model.check(|| {
            let current = loom::sync::Arc::new(CurrentExperiment::<loom::sync::atomic::AtomicU64, 2>::default());
            let begin = |id: u8| {
                let site = Site { key: id.into(), line: id.into() };
                current.begin(Treatment { kind: TargetKind::Line, site, speedup: id }, id.into());
            };
            begin(1);
            let for_reader = loom::sync::Arc::clone(&current);
            let reader = loom::thread::spawn(move || for_reader.get());
            (2..=3).for_each(begin);
            let Experiment { id, treatment: Treatment { site, speedup, .. }, floor } = reader.join().unwrap();
            assert_eq!([site.key, site.line.into(), speedup.into(), floor as u64], [id; 4]);
        });
    }
}
