//! What a replay predicts for each target, at each point and speedup.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Nanos;
use crate::experiment::estimate::Verdict;
use crate::model::cover::Cover;
use crate::model::tuning::{FAITHFUL_WITHIN, RANKING_SPEEDUP, REPLAYED_SPEEDUPS};
use crate::model::{Point, Stacks, Target};
use crate::replay::{Change, Load, Prediction, Refusal, Replay};

pub type Curve = BTreeMap<u8, Prediction>;
pub type Curves = BTreeMap<Point, BTreeMap<Target, Curve>>;

/// How the replay went.
#[derive(Debug, Serialize)]
pub struct ReplayFacts {
    /// How much of the run it covers.
    pub time_ns: Nanos,
    /// By how many percent the unchanged replay is slower than the recording.
    pub error: f64,
    pub load: Option<Load>,
}

impl ReplayFacts {
    pub fn of(replay: &Replay) -> Self {
        let time_ns = replay.stretches.iter().map(|it| it.end - it.start).sum();
        Self { time_ns, error: (replay.error * 100.0).round() / 100.0, load: replay.load() }
    }
}

/// With no `speedups`, a target that is cleared at the ranking speedup is tried at only one more: its removal.
pub fn curves(replay: &Replay, stacks: &Stacks, targets: &[Target], speedups: &[u8]) -> Curves {
    let mut curves = Curves::new();
    for targets in targets.chunks(Cover::MOST_TARGETS) {
        let predictor = replay.predictor(targets, stacks);
        for (bit, target) in targets.iter().enumerate().filter(|(_, it)| !matches!(it, Target::Threads { .. })) {
            let mut is_cleared = true;
            for &speedup in if speedups.is_empty() { &REPLAYED_SPEEDUPS[..] } else { speedups } {
                if speedup == 0 || (speedups.is_empty() && is_cleared && ![RANKING_SPEEDUP, 100].contains(&speedup)) {
                    continue;
                }
                for (point, it) in predictor.predict(Change { targets: 1 << bit, speedup, ..Change::default() }) {
                    is_cleared &= point.is_part() || Verdict::of(it.low, it.high) == Verdict::NoGain;
                    curves.entry(point.clone()).or_default().entry(target.clone()).or_default().insert(speedup, it);
                }
            }
        }
    }
    curves
}

/// The gain at `point` if all of `targets` changed at once.
pub fn together(
    replay: &Replay,
    stacks: &Stacks,
    point: &Point,
    targets: &[Target],
    speedup: u8,
) -> Option<Prediction> {
    let predictor = replay.predictor(targets, stacks);
    let predictions = predictor.predict(Change { targets: !0, speedup, ..Change::default() });
    predictions.into_iter().find(|(own, _)| *own == point).map(|(_, prediction)| prediction)
}

pub fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::NoSchedule => "This recording holds no schedule to replay. Make a new one with corkscrews run.".into(),
        Refusal::TooShort => {
            "Too little of the run was free of experiments to replay it. Run for longer, or with --replay-only.".into()
        }
        Refusal::AcrossProcesses => {
            "Its processes wait for one another, which replay cannot follow. Only experiments give verdicts here."
                .into()
        }
        Refusal::Tangled => {
            "Replay could not tell what its threads and processes waited for, so it gives no verdict.".into()
        }
        Refusal::Unfaithful(error) => format!(
            "Replayed with no change, the run came out {:.0}% {} than it was (the limit is {FAITHFUL_WITHIN}%). So replay gives no verdict.",
            error.abs(),
            if error > 0.0 { "slower" } else { "faster" }
        ),
    }
}
