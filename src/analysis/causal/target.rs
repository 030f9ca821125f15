//! What the experiments on one target show at one point.

use std::collections::BTreeMap;

use serde::Serialize;

use super::advice;
use super::tails::Effect;
use crate::Nanos;
use crate::experiment::estimate::{Estimate, Pair, Verdict};
use crate::experiment::planner::ranking_speedup;
use crate::experiment::times::{Holder, TargetTime, TargetTimes};
use crate::model::Target;
use crate::model::tuning::{FEWEST_FOR_VERDICT, NEGLIGIBLE_BELOW, NEGLIGIBLE_BESIDE_BEST};
use crate::store::load::Recording;

/// A target seen in less of the run than this belongs to one phase of it.
const ONE_PHASE_BELOW: f64 = 0.8;

#[derive(Debug, Serialize)]
pub struct TargetResult {
    #[serde(skip)]
    pub target: Target,
    pub kind: &'static str,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub name: String,
    pub source: Option<String>,
    pub verdict: Verdict,
    /// The speedup that the verdict and the ranking speak of.
    pub speedup: u8,
    /// With no verdict yet: about how much longer to run for one.
    pub more_ns: Option<Nanos>,
    /// The speedup past which little more is gained.
    pub flattens_at: Option<u8>,
    /// The mean number of threads in it. This is how hot it looks, and no prediction.
    pub share: f64,
    /// The lock or pool that is usually held meanwhile.
    pub holds: Option<Holder>,
    pub waits_per_visit: Option<f64>,
    pub p50: Option<Effect>,
    pub p99: Option<Effect>,
    pub warnings: Vec<String>,
    pub curve: Vec<CurvePoint>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct CurvePoint {
    pub speedup: u8,
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    pub experiments: usize,
}

impl TargetResult {
    pub fn headline(&self) -> Option<&CurvePoint> {
        self.curve.iter().find(|point| point.speedup == self.speedup)
    }

    pub(super) fn of(
        target: &Target,
        pairs: &BTreeMap<u8, Vec<Pair>>,
        recording: &Recording,
        times: &TargetTimes,
    ) -> Option<Self> {
        let seen = times.targets.get(target).copied();
        let mut warnings: Vec<_> = advice::for_target(target, times).into_iter().collect();
        let phase = seen.and_then(|seen| Phase::of(&seen, recording));
        warnings.extend(phase.map(|phase| advice::one_phase(phase.share)));
        let estimate = |pairs: &[Pair]| phase.map_or_else(|| Estimate::of(pairs), |it| it.estimate(pairs));
        let estimates: BTreeMap<u8, Estimate> =
            pairs.iter().filter_map(|(&speedup, pairs)| Some((speedup, estimate(pairs)?))).collect();

        let speedup = ranking_speedup(estimates.keys().copied())?;
        let headline = estimates[&speedup];
        let verdict = headline.verdict();
        let more = headline.experiments_needed() as f64 / headline.experiments as f64 - 1.0;
        let frame = seen.and_then(|it| it.frame).map(|frame| recording.profile.stacks.frame(frame));
        let defined_at = frame.filter(|it| !it.file.is_empty()).map(|it| (it.file.as_str(), it.line));
        let (file, line) = target.location().or(defined_at).unzip();
        let file = file.map(String::from);
        let curve: Vec<_> = estimates.iter().map(|(&speedup, it)| CurvePoint::of(speedup, it)).collect();
        Some(Self {
            target: target.clone(),
            kind: target.kind(),
            source: file
                .clone()
                .zip(line)
                .and_then(|(file, line)| Some(recording.source_line(&file, line)?.trim().into())),
            file,
            line,
            name: match target {
                Target::Method { name } => name.clone(),
                Target::Gc => "GC".into(),
                _ => frame.map_or_else(String::new, |frame| frame.name.clone()),
            },
            verdict,
            speedup,
            more_ns: (verdict == Verdict::CantTell).then_some((more * recording.duration as f64) as Nanos),
            flattens_at: flattens_at(&curve).filter(|_| verdict == Verdict::Pays),
            share: seen.map_or(0.0, |seen| times.share(&seen.presence)),
            holds: times.holders.get(target).cloned(),
            waits_per_visit: None,
            p50: None,
            p99: None,
            warnings,
            curve,
        })
    }
}

/// On a noisy program, an interval may never get under the fixed bar for no gain. One that holds zero
/// and is small beside the best change clears its target too. `targets` are sorted, best first.
pub(super) fn clear_negligible(targets: &mut [TargetResult]) {
    let best = targets.first().filter(|best| best.verdict == Verdict::Pays).and_then(TargetResult::headline);
    let bar = best.map_or(0.0, |best| (best.gain / NEGLIGIBLE_BESIDE_BEST).min(NEGLIGIBLE_BELOW));
    for target in targets.iter_mut().filter(|target| target.verdict == Verdict::CantTell) {
        if target.headline().is_some_and(|at| at.experiments >= FEWEST_FOR_VERDICT && at.low <= 0.0 && at.high < bar) {
            (target.verdict, target.more_ns) = (Verdict::NoGain, None);
        }
    }
}

impl CurvePoint {
    fn of(speedup: u8, estimate: &Estimate) -> Self {
        let [gain, low, high] =
            [estimate.gain, estimate.low, estimate.high].map(|value| (value * 100.0).round() / 100.0);
        Self { speedup, gain, low, high, experiments: estimate.experiments }
    }
}

/// The first speedup past which the curve surely falls short of a straight line, and rises at
/// less than a third of its rate so far.
fn flattens_at(curve: &[CurvePoint]) -> Option<u8> {
    let last = curve.last()?;
    let flattens = |point: &&CurvePoint| {
        let straight = point.gain * f64::from(last.speedup) / f64::from(point.speedup);
        point.low > 0.0 && last.high < straight && last.gain - point.gain < (straight - point.gain) / 3.0
    };
    curve.iter().filter(|point| (1..last.speedup).contains(&point.speedup)).find(flattens).map(|it| it.speedup)
}

/// The part of the run in which a target is active at all. The planner tries it mostly then, so
/// its gain holds for that part alone.
#[derive(Clone, Copy)]
struct Phase {
    from: Nanos,
    to: Nanos,
    share: f64,
}

impl Phase {
    fn of(seen: &TargetTime, recording: &Recording) -> Option<Self> {
        let ((from, to), (first, last)) = seen.presence.seen.zip(recording.stack_times.measured)?;
        let share = (to - from) as f64 / (last - first) as f64;
        (share < ONE_PHASE_BELOW).then_some(Self { from, to, share })
    }

    fn estimate(&self, pairs: &[Pair]) -> Option<Estimate> {
        let within = pairs.iter().filter(|pair| (self.from..=self.to).contains(&pair.at));
        let estimate = Estimate::of(&within.copied().collect::<Vec<_>>());
        estimate.map(|estimate| estimate.scaled(self.share))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knee_of(gains: [f64; 3]) -> Option<u8> {
        let point = |(speedup, gain)| CurvePoint { speedup, gain, low: gain - 1.0, high: gain + 1.0, experiments: 9 };
        flattens_at(&[25, 50, 75].into_iter().zip(gains).map(point).collect::<Vec<_>>())
    }

    #[test]
    fn a_curve_flattens_where_it_stops_rising() {
        assert_eq!(knee_of([20.0, 20.5, 20.0]), Some(25));
        assert_eq!(knee_of([20.0, 40.0, 41.0]), Some(50));
        assert_eq!(knee_of([20.0, 40.0, 59.0]), None);
    }
}
