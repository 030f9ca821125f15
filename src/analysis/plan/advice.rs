//! Which setting to name. Advice claims only what the intervals support.

use serde::Serialize;

use super::Row;
use crate::model::tuning::NEARLY_BEST;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    /// The whole interval is above what the recorded setting gives, or above the rate that was asked about.
    Use,
    /// No setting looks better than the recorded one.
    Keep,
    /// One looks better, but its interval allows that it is not.
    Measure,
    /// No setting can serve the rate.
    Overloaded,
    /// The recording can't be believed.
    Withheld,
}

/// With the place of the setting that it is about.
pub(super) fn choose(settings: &[Row], baseline: &Row, rate: Option<f64>) -> (Advice, Option<usize>) {
    if let Some(rate) = rate {
        let quickness = |row: &Row| row.p99_ns.map_or(0.0, |time| 1.0 / time.max(1) as f64);
        let sure = smallest_near_best(settings, |row| if row.low >= rate { quickness(row) } else { 0.0 });
        return match (sure, smallest_near_best(settings, quickness)) {
            (Some(_), _) => (Advice::Use, sure),
            (None, Some(place)) => (Advice::Measure, Some(place)),
            (None, None) => (Advice::Overloaded, None),
        };
    }
    let is_better = |row: &Row| NEARLY_BEST * row.per_second > baseline.per_second;
    let sure = |row: &Row| if is_better(row) && row.low > baseline.per_second { row.per_second } else { 0.0 };
    let likely = |row: &Row| if is_better(row) { row.per_second } else { 0.0 };
    let recorded = settings.iter().position(|it| (it.threads, it.workers) == (baseline.threads, baseline.workers));
    match (smallest_near_best(settings, sure), smallest_near_best(settings, likely)) {
        (Some(place), _) => (Advice::Use, Some(place)),
        (None, Some(place)) => (Advice::Measure, Some(place)),
        (None, None) => (Advice::Keep, recorded),
    }
}

fn smallest_near_best(settings: &[Row], merit: impl Fn(&Row) -> f64) -> Option<usize> {
    let best = settings.iter().map(&merit).fold(0.0, f64::max);
    settings.iter().position(|row| best > 0.0 && merit(row) >= NEARLY_BEST * best)
}
