//! A target's effect on the percentiles of latency.

use crate::analysis::effect::Effect;
use crate::experiment::estimate::experiments;
use crate::model::histogram::{MergedSpans, Spans};
use crate::model::tuning::FEWEST_FOR_VERDICT;
use crate::model::{Point, Target, Trial};
use crate::stats::{MISS, student_t};

const RESAMPLES: usize = 100;

/// On p50 and p99. The interval comes from resampling whole experiments, as the spans of one are
/// not independent.
pub fn effects(trials: &[Trial], point: &Point, target: &Target, speedup: u8) -> Option<[Effect; 2]> {
    let own = experiments(trials, point)
        .filter(|(trial, ..)| trial.target.as_ref() == Some(target) && trial.speedup == speedup);
    let pairs: Vec<_> = own.map(|(_, treated, baseline)| [&treated.spans, &baseline.spans]).collect();
    let whole = gains(&pairs).filter(|_| pairs.len() >= FEWEST_FOR_VERDICT)?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut resample = || gains(&pairs.iter().map(|_| pairs[random.usize(..pairs.len())]).collect::<Vec<_>>());
    let resampled: Vec<_> = (0..RESAMPLES).filter_map(|_| resample()).collect();
    Some([0, 1].map(|which| {
        let squares: f64 = resampled.iter().map(|gains| (gains[which] - whole[which]).powi(2)).sum();
        let margin = student_t(pairs.len() - 1, MISS) * (squares / resampled.len().max(1) as f64).sqrt();
        Effect { gain: whole[which], low: whole[which] - margin, high: (whole[which] + margin).min(100.0) }
    }))
}

fn gains(pairs: &[[&Spans; 2]]) -> Option<[f64; 2]> {
    let [treated, baseline] = [0, 1].map(|side| MergedSpans::of(pairs.iter().map(|pair| pair[side])));
    let gain = |fraction| Some(100.0 * (1.0 - treated.percentile(fraction)? / baseline.percentile(fraction)?));
    Some([gain(0.5)?, gain(0.99)?])
}
