//! Replays the schedule so far, to find the changes that are worth an experiment.

use std::ops::Range;

use super::estimate::Verdict;
use crate::Nanos;
use crate::model::schedule::Schedule;
use crate::model::tuning::RANKING_SPEEDUP;
use crate::model::{Point, Stacks, Target};
use crate::replay::{Change, Replay};

pub struct Screening {
    /// The candidates that replay does not clear, best first.
    pub leaders: Vec<Target>,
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
    let replay = Replay::of(&schedule, undisturbed, stacks, primary).ok()?;
    let predictor = replay.predictor(candidates, stacks);
    let mut gains = Vec::new();
    for (bit, target) in candidates.iter().enumerate() {
        let predictions =
            predictor.predict(Change { targets: 1 << bit, speedup: RANKING_SPEEDUP, ..Change::default() });
        let (_, own) = predictions.into_iter().find(|(point, _)| point.name == primary.name)?;
        gains.extend((Verdict::of(own.low, own.high) != Verdict::NoGain).then_some((target, own.gain)));
    }
    gains.sort_by(|one, other| other.1.total_cmp(&one.1));
    Some(Screening {
        leaders: gains.into_iter().map(|(target, _)| target.clone()).collect(),
        threads: replay.busy_threads(),
    })
}
