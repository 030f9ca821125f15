//! The real change between two variants of a command, from runs in pairs.

use serde::Serialize;

use super::units;
use crate::experiment::estimate::{Estimate, Measure, Pair};
use crate::model::{Measurement, Point};
use crate::store::load::Recording;

#[derive(Serialize)]
pub struct Comparison {
    pub kind: &'static str,
    pub warnings: Vec<String>,
    pub points: Vec<PointChange>,
    /// What a request or job costs, which the machine's speed disturbs less or not at all.
    pub per_request: Vec<CostChange>,
}

#[derive(Serialize)]
pub struct CostChange {
    /// `cpu_ns`, `queries` or `objects`.
    pub name: &'static str,
    pub before: f64,
    pub after: f64,
    /// Percent less, with its 95% interval.
    pub gain: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Serialize)]
pub struct PointChange {
    #[serde(flatten)]
    pub point: Point,
    /// The mean time for each visit.
    pub before_ns: i64,
    pub after_ns: i64,
    /// Percent less time for each visit, with its 95% interval.
    pub gain: f64,
    pub low: f64,
    pub high: f64,
    pub pairs: usize,
    /// While the interval holds zero: about how many more would settle a change of this size.
    pub more_pairs: Option<usize>,
}

fn measure(recording: &Recording, point: &Point) -> Option<Measurement> {
    if *point == Point::whole_run() {
        return Some(Measurement::new(point.clone(), 1, recording.duration));
    }
    let tally = recording.visits.get(point).filter(|tally| tally.timed_visits > 0)?;
    Some(Measurement::new(point.clone(), tally.timed_visits, tally.time))
}

impl Comparison {
    /// Each pair is a run of the old variant, and one of the new.
    pub fn of(pairs: &[[Recording; 2]]) -> Self {
        let mut points = pairs.first().map_or_else(Vec::new, |[first, _]| first.points_by_interest());
        let mut warnings: Vec<_> = pairs.iter().flatten().flat_map(|run| run.warnings.clone()).collect();
        warnings.sort();
        warnings.dedup();
        let has_no_point = !points.iter().any(|point| PointChange::of(pairs, point).is_some());
        if has_no_point {
            warnings.push("The variants share no progress point, so whole runs are compared.".into());
            points = vec![Point::whole_run()];
        }
        let points = points.iter().filter_map(|point| PointChange::of(pairs, point)).collect();
        Self { kind: "compare", warnings, points, per_request: costs(pairs) }
    }
}

impl PointChange {
    fn of(runs: &[[Recording; 2]], point: &Point) -> Option<Self> {
        let measured: Vec<_> =
            runs.iter().filter_map(|[old, new]| Some([measure(old, point)?, measure(new, point)?])).collect();
        let pairs: Vec<_> = measured.iter().filter_map(|[old, new]| Pair::new(new, old, 0, Measure::Visits)).collect();
        let Estimate { gain, low, high, spread, .. } = Estimate::of(&pairs)?;
        let [before_ns, after_ns] = [0, 1].map(|side| {
            let each = measured.iter().map(|pair| pair[side].time as f64 / pair[side].visits as f64);
            (each.sum::<f64>() / measured.len() as f64) as i64
        });
        let needed = ((2.0 * spread / gain).powi(2) as usize).saturating_add(3);
        let more_pairs = (low <= 0.0 && high >= 0.0).then(|| needed.saturating_sub(pairs.len()).max(1));
        Some(Self { more_pairs, point: point.clone(), before_ns, after_ns, gain, low, high, pairs: pairs.len() })
    }
}

fn costs(pairs: &[[Recording; 2]]) -> Vec<CostChange> {
    let means: Vec<_> = pairs.iter().filter_map(|[old, new]| Some([mean_unit(old)?, mean_unit(new)?])).collect();
    let change = |(place, name): (usize, &'static str)| {
        let figures: Vec<_> = means.iter().map(|[old, new]| (old[place], new[place])).collect();
        let Estimate { gain, low, high, .. } = Estimate::of_figures(&figures)?;
        let (before, after) = figures.iter().fold((0.0, 0.0), |sums, it| (sums.0 + it.0, sums.1 + it.1));
        Some(CostChange {
            name,
            before: before / figures.len() as f64,
            after: after / figures.len() as f64,
            gain,
            low,
            high,
        })
    };
    ["cpu_ns", "queries", "objects"].into_iter().enumerate().filter_map(change).collect()
}

fn mean_unit(recording: &Recording) -> Option<[f64; 3]> {
    units::means(&recording.profile).first().map(|it| [it.cpu_ns as f64, it.queries, it.objects as f64])
}
