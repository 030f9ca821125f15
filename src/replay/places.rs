//! Where a replay's time is spent, and what is made faster.

use std::ops::Range;

use super::Prediction;
use crate::Nanos;
use crate::model::cover::{Cover, TargetSet};
use crate::model::{Point, StackId, State};

/// A tick or a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub stack: StackId,
    pub state: State,
    pub weight: Nanos,
    /// When, in the recording, and whose it was.
    pub at: Nanos,
    pub pid: u32,
    pub actor: u32,
    /// A place in the recording's commands, if it is the life of one that is not Ruby.
    pub command: Option<u32>,
}

impl Place {
    pub fn is_tick(&self) -> bool {
        matches!(self.state, State::Running | State::Collecting)
    }
}

/// A recording, made ready to be played again.
pub trait Replayed: Sync {
    fn places(&self) -> &[Place];

    /// `percents` has one for each place. At 100 a wait goes altogether, and with it a hand-off of the GVL.
    fn predict(&self, percents: &[u8]) -> Vec<(Point, Prediction)>;

    fn predict_at(&self, point: &Point, percents: &[u8]) -> Option<Prediction> {
        self.predict(percents).into_iter().find(|(own, _)| own == point).map(|(_, prediction)| prediction)
    }

    /// The `percents` that make these of the cover's targets so much faster.
    fn percents(&self, cover: &Cover, targets: TargetSet, speedup: u8) -> Vec<u8> {
        self.places().iter().map(|it| if cover.at(it.stack, it.state) & targets == 0 { 0 } else { speedup }).collect()
    }
}

/// The default changes nothing.
#[derive(Clone, Copy, Default)]
pub struct Speedups<'a> {
    pub places: &'a [Place],
    pub percents: &'a [u8],
}

impl Speedups<'_> {
    pub fn at(&self, place: u32) -> u8 {
        self.percents.get(place as usize).map_or(0, |percent| *percent.min(&100))
    }

    pub fn saving(&self, ticks: Range<usize>) -> Nanos {
        let percents = self.percents.get(ticks.clone()).unwrap_or_default().iter().zip(ticks);
        let changed = percents.filter(|(percent, _)| **percent > 0);
        changed.map(|(percent, tick)| self.places[tick].weight * Nanos::from(*percent.min(&100)) / 100).sum()
    }

    pub fn are_none(&self) -> bool {
        self.percents.iter().all(|percent| *percent == 0)
    }

    /// Of the time that is saved. Ticks are about evenly spaced, so chance enters only where the
    /// program goes into the target or out of it.
    pub fn sampling_variance(&self) -> f64 {
        let ticks = self.places.iter().zip(self.percents).filter(|(it, _)| it.is_tick());
        let step = |(sum, last): (f64, u8), (place, percent): (&Place, &u8)| {
            (sum + (place.weight as f64 * f64::from(percent.abs_diff(last)) / 100.0).powi(2) / 2.0, *percent)
        };
        ticks.fold((0.0, 0), step).0
    }
}
