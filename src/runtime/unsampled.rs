//! Time waiting for its stack to be captured.

use std::ops::Range;

use crate::Nanos;
use crate::model::{Sample, State};

const SLACK: Nanos = crate::MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unsampled {
    pub waiting: Nanos,
    /// How many separate waits `waiting` stands for.
    pub waits: u32,
    pub woken_by_peer: bool,
    /// Another thread has interrupted it.
    pub is_cut_short: bool,
    pub queued: Nanos,
    pub collecting: Nanos,
    pub running: Nanos,
    pub cpu_with_gvl: Nanos,
    /// Spent in native code during the wait.
    pub cpu_without_gvl: Nanos,
}

impl Unsampled {
    pub fn with_gvl(&self) -> Nanos {
        self.running + self.collecting
    }

    pub fn total(&self) -> Nanos {
        self.waiting + self.queued + self.with_gvl()
    }

    /// One sample for each state, laid end to end up to the end of `within`, and cut at its start.
    pub fn parts(&self, within: Range<Nanos>) -> impl Iterator<Item = Sample> {
        let collecting = self.cpu_with_gvl.min(self.collecting);
        let parts = [
            (
                if self.woken_by_peer { State::LockWait } else { State::OutsideWait },
                self.waiting,
                self.cpu_without_gvl,
                self.waits,
            ),
            (State::GvlWait, self.queued, 0, 0),
            (State::Collecting, self.collecting, collecting, 0),
            (State::Running, self.running, self.cpu_with_gvl - collecting, 0),
        ];
        let mut at = within.end - self.total();
        parts.into_iter().filter_map(move |(state, weight, cpu, waits)| {
            at += weight;
            // Ticks are not exact, so only a part that lasts well past the start is cut.
            let weight = if weight > SLACK { weight.min(at - within.start + SLACK) } else { weight };
            (weight > 0 && within.end >= within.start).then_some(Sample {
                state,
                at: at.max(0),
                weight,
                cpu,
                count: waits.into(),
                ..Sample::default()
            })
        })
    }
}
