//! Whether the program keeps doing the same things.

use rustc_hash::FxHashMap;

use crate::model::{FrameId, Sample, Stacks, State};
use crate::{MILLISECOND, Nanos};

const SHORTEST_WINDOW: Nanos = 250 * MILLISECOND;
/// With more of a window's time than this at lines that the window before never saw, the work has changed.
const MOST_NEW: f64 = 0.25;
/// A window needs about this many samples to have seen what matters.
const FEWEST_SAMPLES: usize = 20;

type Times = FxHashMap<Option<(FrameId, u32)>, Nanos>;

#[derive(Default)]
pub struct Steadiness {
    /// By application line: in the window before, and in this one.
    before: Times,
    current: Times,
    began: Nanos,
    samples: usize,
    holds: bool,
}

impl Steadiness {
    pub fn add(&mut self, sample: &Sample, stacks: &Stacks) {
        if matches!(sample.state, State::GvlWait | State::LockWait) {
            return;
        }
        let site = stacks.sites(sample.stack).next().map(|it| (it.frame, it.line));
        *self.current.entry(site).or_default() += sample.weight.min(SHORTEST_WINDOW / 10);
        self.samples += 1;
        if sample.at - self.began >= SHORTEST_WINDOW && self.samples >= FEWEST_SAMPLES {
            let new: Nanos =
                self.current.iter().filter(|(site, _)| !self.before.contains_key(site)).map(|it| it.1).sum();
            self.holds = new as f64 <= MOST_NEW * self.current.values().sum::<Nanos>() as f64;
            (self.before, self.began, self.samples) = (std::mem::take(&mut self.current), sample.at, 0);
        }
    }

    pub fn holds(&self) -> bool {
        self.holds
    }
}
