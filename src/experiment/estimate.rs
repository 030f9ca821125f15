//! From experiments and their neighbouring baselines to a gain, its interval and a verdict.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Nanos;
use crate::model::tuning::{
    EXPERIMENT_ERROR, EXPERIMENT_ERROR_SHARE, FEWEST_FOR_VERDICT, LEAST_PAYING, NO_GAIN_BELOW, PAYS_ABOVE,
};
use crate::model::{Measurement, Point, Target, Trial};
use crate::stats::{MISS, Ratio, student_t};

/// An experiment beside its baseline, each as time scaled by the other's share of their visits.
///
/// The ratio of the sums is the Mantel-Haenszel estimate of the ratio of times per visit. It cancels
/// drift between blocks, weighs blocks by time, and keeps an experiment that saw no visit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pair {
    treated: f64,
    baseline: f64,
    /// When the experiment was half over.
    pub at: Nanos,
}

/// What stands for progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    Visits,
    /// The work done inside requests, where a trial has measured that.
    WorkOrVisits,
}

impl Pair {
    pub fn new(treated: &Measurement, baseline: &Measurement, at: Nanos, measure: Measure) -> Option<Self> {
        let work = treated.work.zip(baseline.work).filter(|_| measure == Measure::WorkOrVisits);
        let (own, other) =
            work.map_or((treated.visits as f64, baseline.visits as f64), |it| (it.0 as f64, it.1 as f64));
        let pair = Self {
            treated: treated.time as f64 * other / (own + other),
            baseline: baseline.time as f64 * own / (own + other),
            at,
        };
        (pair.treated.abs() + pair.baseline > 0.0).then_some(pair)
    }
}

/// The pairs of each target at each speedup.
pub type Pairs = BTreeMap<Target, BTreeMap<u8, Vec<Pair>>>;

/// Each experiment, with what it measured and what its block's baseline did.
pub fn experiments<'a>(
    trials: &'a [Trial],
    point: &'a Point,
) -> impl Iterator<Item = (&'a Trial, &'a Measurement, &'a Measurement)> {
    trials.chunk_by(|one, next| one.block == next.block).flat_map(move |block| {
        let baseline = block.iter().find(|trial| trial.target.is_none()).and_then(|trial| trial.measurement(point));
        let treated = block.iter().filter(|trial| trial.target.is_some());
        treated.filter_map(move |trial| Some((trial, trial.measurement(point)?, baseline?)))
    })
}

pub fn add_pairs(pairs: &mut Pairs, trials: &[Trial], point: &Point, measure: Measure) {
    for (trial, treated, baseline) in experiments(trials, point) {
        let pair = Pair::new(treated, baseline, trial.started.midpoint(trial.ended), measure);
        if let Some((target, pair)) = trial.target.clone().zip(pair) {
            pairs.entry(target).or_default().entry(trial.speedup).or_default().push(pair);
        }
    }
}

/// Percent less time per visit, with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    pub experiments: usize,
    /// The standard deviation of one experiment's gain.
    pub spread: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pays,
    CantTell,
    NoGain,
}

impl Verdict {
    /// Whatever pays gains more than whatever does not, so a list's order and its verdicts agree.
    pub fn of(gain: f64, low: f64, high: f64) -> Self {
        match gain >= LEAST_PAYING {
            true if low > PAYS_ABOVE => Self::Pays,
            false if high < NO_GAIN_BELOW => Self::NoGain,
            _ => Self::CantTell,
        }
    }
}

impl Estimate {
    /// For one comparison, of a length that was fixed beforehand.
    pub fn of(pairs: &[Pair]) -> Option<Self> {
        Self::missing_by_chance(pairs, MISS)
    }

    /// The same, from any figure as it was before and after in each pair of runs.
    pub fn of_figures(figures: &[(f64, f64)]) -> Option<Self> {
        Self::of(&figures.iter().map(|&(baseline, treated)| Pair { treated, baseline, at: 0 }).collect::<Vec<_>>())
    }

    /// For one of so many targets, in a run that the user may stop whenever it looks good. The chance
    /// of a miss is shared among the targets, and among the doublings of the count so far, which are
    /// about as many independent looks. So the best target's interval holds as often as any.
    pub fn among(pairs: &[Pair], targets: usize) -> Option<Self> {
        let looks = 1 + (pairs.len() / FEWEST_FOR_VERDICT).max(1).ilog2();
        Self::missing_by_chance(pairs, MISS / targets.max(1) as f64 / f64::from(looks)).map(Self::with_error_of_method)
    }

    /// No number of experiments averages this error away.
    fn with_error_of_method(self) -> Self {
        let error = EXPERIMENT_ERROR + EXPERIMENT_ERROR_SHARE * self.gain.abs();
        let [below, above] = [self.gain - self.low, self.high - self.gain].map(|margin| margin.hypot(error));
        Self { low: self.gain - below, high: (self.gain + above).min(100.0), ..self }
    }

    pub fn missing_by_chance(pairs: &[Pair], miss: f64) -> Option<Self> {
        let ratio = Ratio::of(&pairs.iter().map(|pair| (pair.baseline, pair.treated)).collect::<Vec<_>>())?;
        let (gain, experiments, margin) = (ratio.gain(), ratio.count, 100.0 * ratio.margin(miss));
        let (low, high) = if experiments == 1 { (gain.min(-100.0), 100.0) } else { (gain - margin, gain + margin) };
        Some(Self { gain, low, high: high.min(100.0), experiments, spread: 100.0 * ratio.spread })
    }

    pub fn scaled(self, factor: f64) -> Self {
        let [gain, low, high, spread] = [self.gain, self.low, self.high, self.spread].map(|x| x * factor);
        Self { gain, low, high, spread, ..self }
    }

    pub fn verdict(&self) -> Verdict {
        if self.experiments < FEWEST_FOR_VERDICT {
            Verdict::CantTell
        } else {
            Verdict::of(self.gain, self.low, self.high)
        }
    }

    /// How many experiments in all should reach a verdict, if gain and spread stay as they are.
    pub fn experiments_needed(&self) -> usize {
        let room = (self.gain - PAYS_ABOVE).max(NO_GAIN_BELOW - self.gain);
        let for_large_counts = (student_t(usize::MAX, MISS / 10.0) * self.spread / room).powi(2) as usize;
        // Student's wider quantile costs about three experiments more, at any count.
        for_large_counts.saturating_add(3).max(self.experiments + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(treated: (u64, Nanos), baseline: (u64, Nanos)) -> Pair {
        let measure = |(visits, time)| Measurement::new(Point::whole_run(), visits, time);
        Pair::new(&measure(treated), &measure(baseline), 0, Measure::Visits).unwrap()
    }

    #[test]
    fn drift_between_blocks_cancels() {
        let pairs = [pair((20, 100), (10, 100)), pair((8, 100), (4, 100)), pair((60, 90), (30, 90))];
        let estimate = Estimate::of(&pairs).unwrap();
        assert!((estimate.low - 50.0).abs() < 1e-9 && (estimate.high - 50.0).abs() < 1e-9);
        assert_eq!(estimate.verdict(), Verdict::Pays);
    }

    #[test]
    fn an_experiment_with_no_visit_counts_against_its_target() {
        let even = pair((10, 100), (10, 100));
        let estimate = Estimate::of(&[even, even, pair((0, 100), (10, 100))]).unwrap();
        assert_eq!((estimate.gain, estimate.verdict()), (-100.0, Verdict::CantTell));
        assert!(estimate.experiments_needed() > 3);
    }

    #[test]
    fn two_experiments_give_no_verdict() {
        let doubled = pair((20, 100), (10, 100));
        assert_eq!(Estimate::of(&[doubled; 2]).unwrap().verdict(), Verdict::CantTell);
        assert_eq!(Estimate::of(&[doubled]).unwrap().low, -100.0);
    }

    #[test]
    fn more_rivals_and_more_looks_widen_an_interval() {
        let pairs: Vec<_> = (0..24).map(|index| pair((10 + index % 3, 100), (10, 100))).collect();
        let width = |it: Option<Estimate>| it.map(|it| it.high - it.low).unwrap();
        assert!(width(Estimate::of(&pairs)) < width(Estimate::among(&pairs, 1)));
        assert!(width(Estimate::among(&pairs, 1)) < width(Estimate::among(&pairs, 12)));
    }

    #[test]
    fn experiments_that_agree_exactly_still_have_the_error_of_their_method() {
        let estimate = Estimate::among(&[pair((20, 100), (10, 100)); 100], 1).unwrap();
        assert!((estimate.low - 47.3).abs() < 1e-6 && (estimate.high - 52.7).abs() < 1e-6, "{estimate:?}");
    }
}
