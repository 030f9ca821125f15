//! From experiments and their neighbouring baselines to a gain, its interval and a verdict.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::Nanos;
use crate::model::tuning::{FEWEST_FOR_VERDICT, NO_GAIN_BELOW, PAYS_ABOVE};
use crate::model::{Measurement, Point, Target, Trial};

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

impl Pair {
    pub fn new(treated: &Measurement, baseline: &Measurement, at: Nanos) -> Option<Self> {
        let (own, other) = (treated.visits as f64, baseline.visits as f64);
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

pub fn add_pairs(pairs: &mut Pairs, trials: &[Trial], point: &Point) {
    for (trial, treated, baseline) in experiments(trials, point) {
        let pair = Pair::new(treated, baseline, trial.started.midpoint(trial.ended));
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

impl Estimate {
    pub fn of(pairs: &[Pair]) -> Option<Self> {
        let experiments = pairs.len();
        let baseline: f64 = pairs.iter().map(|pair| pair.baseline).sum();
        if baseline <= 0.0 {
            return None;
        }
        let ratio = pairs.iter().map(|pair| pair.treated).sum::<f64>() / baseline;
        let gain = (100.0 * (1.0 - ratio)).min(100.0);
        if experiments == 1 {
            return Some(Self { gain, low: gain.min(-100.0), high: 100.0, experiments, spread: 0.0 });
        }
        let count = experiments as f64;
        let squares: f64 = pairs.iter().map(|pair| (pair.treated - ratio * pair.baseline).powi(2)).sum();
        let spread = 100.0 * (squares / (count - 1.0)).sqrt() / (baseline / count);
        let margin = student_t(experiments - 1) * spread / count.sqrt();
        Some(Self { gain, low: gain - margin, high: (gain + margin).min(100.0), experiments, spread })
    }

    pub fn scaled(self, factor: f64) -> Self {
        let [gain, low, high, spread] = [self.gain, self.low, self.high, self.spread].map(|x| x * factor);
        Self { gain, low, high, spread, ..self }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            _ if self.experiments < FEWEST_FOR_VERDICT => Verdict::CantTell,
            _ if self.low > PAYS_ABOVE => Verdict::Pays,
            _ if self.high < NO_GAIN_BELOW => Verdict::NoGain,
            _ => Verdict::CantTell,
        }
    }

    /// How many experiments in all should reach a verdict, if gain and spread stay as they are.
    pub fn experiments_needed(&self) -> usize {
        let room = (self.gain - PAYS_ABOVE).max(NO_GAIN_BELOW - self.gain);
        let for_large_counts = (student_t(usize::MAX) * self.spread / room).powi(2) as usize;
        // Student's wider quantile costs about three experiments more, at any count.
        for_large_counts.saturating_add(3).max(self.experiments + 1)
    }
}

/// The two-sided 95% quantile of Student's t distribution.
pub fn student_t(freedom: usize) -> f64 {
    const FIRST: [f64; 7] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365];
    let inverse = 1.0 / freedom as f64;
    // The start of Fisher's expansion, within 0.002 from here on.
    let expansion = 1.96 + inverse * (2.372 + inverse * (2.823 + inverse * 2.556));
    FIRST.get(freedom - 1).copied().unwrap_or(expansion)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(treated: (u64, Nanos), baseline: (u64, Nanos)) -> Pair {
        let measure = |(visits, time)| Measurement::new(Point::whole_run(), visits, time);
        Pair::new(&measure(treated), &measure(baseline), 0).unwrap()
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
    fn quantiles_match_the_table() {
        for (freedom, quantile) in [(8, 2.306), (20, 2.086), (120, 1.980)] {
            assert!((student_t(freedom) - quantile).abs() < 0.002);
        }
    }
}
