//! A recording that stays on keeps the intervals of its slowest requests and jobs alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Timed;
use super::tree::Path;
use crate::Nanos;

/// In each period and process: one is kept if it is among the first so many by length so far, up to the second.
const SLOWEST: usize = 10;
const MOST_KEPT: usize = 100;
const MOST_INTERVALS: usize = 2000;
const MOST_OPEN: usize = 1000;

pub struct Slowest {
    every: Nanos,
    period: Nanos,
    lengths: BinaryHeap<Reverse<Nanos>>,
    kept: usize,
    open: FxHashMap<u32, Vec<(Path, Timed)>>,
}

impl Slowest {
    pub fn new(every: Nanos) -> Self {
        Self { every, period: 0, lengths: BinaryHeap::new(), kept: 0, open: FxHashMap::default() }
    }

    pub fn hold(&mut self, path: Path, timed: Timed) {
        if self.open.len() >= MOST_OPEN {
            self.open.clear();
        }
        let held = self.open.entry(timed.actor).or_default();
        held.extend((held.len() < MOST_INTERVALS).then_some((path, timed)));
    }

    /// Returns the unit's intervals if they are to be kept. `at` counts from the start of the recording.
    pub fn end_unit(&mut self, actor: u32, length: Nanos, at: Nanos) -> Vec<(Path, Timed)> {
        if std::mem::replace(&mut self.period, at / self.every) != at / self.every {
            (self.lengths, self.kept) = Default::default();
        }
        let is_slowest = self.lengths.iter().all(|Reverse(other)| length > *other);
        self.lengths.push(Reverse(length));
        let is_among = self.lengths.len() <= SLOWEST || self.lengths.pop() != Some(Reverse(length));
        let is_kept = is_among && self.kept < if is_slowest { 2 * MOST_KEPT } else { MOST_KEPT };
        self.kept += usize::from(is_kept);
        self.open.remove(&actor).filter(|_| is_kept).unwrap_or_default()
    }

    /// Their paths are about to lose their meaning.
    pub fn release_all(&mut self) -> Vec<(Path, Timed)> {
        self.open.drain().flat_map(|(_, held)| held).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::units::IntervalKind;

    #[test]
    fn the_slowest_of_each_period_are_kept_and_few_others() {
        let (mut slowest, mut random) = (Slowest::new(10_000), fastrand::Rng::with_seed(1));
        let timed = Timed { kind: IntervalKind::Query, actor: 1, began: 0, ended: 0 };
        for period in 0..2 {
            let mut lengths: Vec<_> = (0..10_000).collect();
            random.shuffle(&mut lengths);
            let is_kept = |&(at, length): &(Nanos, Nanos)| {
                slowest.hold(Path::default(), timed);
                !slowest.end_unit(1, length, at).is_empty()
            };
            let kept: Vec<_> = (period * 10_000..).zip(lengths).filter(is_kept).map(|it| it.1).collect();
            assert!((9990..10_000).all(|length| kept.contains(&length)) && kept.len() <= MOST_KEPT);
        }
    }
}
