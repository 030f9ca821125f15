//! Replays the schedule so far, to find the changes that are worth an experiment.

use std::ops::Range;

use super::estimate::Verdict;
use crate::Nanos;
use crate::model::cover::Cover;
use crate::model::schedule::Schedule;
use crate::model::tuning::{NO_GAIN_BELOW, RANKING_SPEEDUP};
use crate::model::{Point, Stacks, Target};
use crate::replay::Replayed;
use crate::replay::{Prediction, Replay};

pub struct Screening {
    /// The best candidate, and then those that replay is in doubt about.
    pub worth_testing: Vec<Target>,
    /// How many threads took requests or jobs, if they were kept busy.
    pub threads: Option<usize>,
}

/// `None` if replay cannot say.
pub fn screen(
    mut schedule: Schedule,
    undisturbed: &[Range<Nanos>],
    stacks: &Stacks,
    primary: &Point,
    candidates: &[Target],
) -> Option<Screening> {
    schedule.sort();
    let (replay, cover) = (Replay::of(&schedule, undisturbed, stacks, primary).ok()?, Cover::of(candidates, stacks));
    let mut gains = Vec::new();
    for (bit, target) in candidates.iter().enumerate() {
        let predictions = replay.predict(&replay.percents(&cover, 1 << bit, RANKING_SPEEDUP));
        let (_, own) = predictions.into_iter().find(|(point, _)| point.name == primary.name)?;
        gains.push((target, own));
    }
    gains.sort_by(|one, other| other.1.gain.total_cmp(&one.1.gain));
    // An experiment cannot settle what is close to a threshold, so doubt has to be wide.
    let is_in_doubt =
        |it: &Prediction| Verdict::of(it.gain, it.low, it.high) == Verdict::CantTell && it.high > 2.0 * NO_GAIN_BELOW;
    let best = gains.first().filter(|(_, it)| Verdict::of(it.gain, it.low, it.high) != Verdict::NoGain);
    // With nothing that pays, the largest is tested: replay may have missed something.
    let first = best.map(|it| it.0).or(candidates.first());
    let others = gains.iter().filter(|(target, it)| is_in_doubt(it) && Some(*target) != first).map(|it| it.0);
    Some(Screening {
        worth_testing: first.into_iter().chain(others).cloned().collect(),
        threads: replay.busy_threads(),
    })
}
