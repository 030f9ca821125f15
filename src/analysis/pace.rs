//! How fast a point goes when the program is left alone.

use crate::Nanos;
use crate::model::histogram::MergedSpans;
use crate::model::schedule::Marked;
use crate::model::{Point, PointType, Trial};
use crate::stats::percentile;
use crate::store::load::Recording;

pub struct Pace {
    /// For each visit, or each span.
    pub time: Option<f64>,
    pub visits_per_nanosecond: f64,
    /// Of spans: p50 and p99.
    pub percentiles: [Option<Nanos>; 2],
}

impl Pace {
    /// From the schedule, or in a recording that has none, from its baselines.
    pub fn of(point: &Point, recording: &Recording) -> Self {
        let (own, stretches) =
            (recording.schedule.points.iter().position(|it| it == point), &recording.stack_times.undisturbed);
        let (mut visits, mut spans) = (vec![(Nanos::MAX, 0, 0.0); stretches.len()], Vec::new());
        for mark in recording.schedule.processes.iter().flat_map(|process| &process.marks) {
            let stretch = stretches.partition_point(|it| it.end < mark.at);
            let Some(start) = stretches.get(stretch).map(|it| it.start).filter(|start| *start <= mark.at) else {
                continue;
            };
            let count = match mark.what {
                Marked::Visits { point, count } if Some(point as usize) == own => count,
                Marked::Span { point, length } if Some(point as usize) == own => {
                    spans.extend((mark.at - length >= start).then_some(length));
                    1
                }
                _ => continue,
            };
            let (first, last, all) = &mut visits[stretch];
            *all += if *first == Nanos::MAX { 0.0 } else { f64::from(count) };
            (*first, *last) = ((*first).min(mark.at), (*last).max(mark.at));
        }
        let (length, count) = visits
            .iter()
            .filter(|it| it.2 > 0.0)
            .fold((0.0, 0.0), |sums, it| (sums.0 + (it.1 - it.0) as f64, sums.1 + it.2));
        if count == 0.0 || (point.kind == PointType::Latency && spans.is_empty()) {
            return Self::of_baselines(point, recording);
        }
        spans.sort_unstable();
        let time = if spans.is_empty() {
            length / count
        } else {
            spans.iter().map(|it| *it as f64).sum::<f64>() / spans.len() as f64
        };
        Self {
            time: Some(time),
            visits_per_nanosecond: count / length,
            percentiles: [0.5, 0.99].map(|at| percentile(&spans, at)),
        }
    }

    fn of_baselines(point: &Point, recording: &Recording) -> Self {
        let baselines = recording.trials.iter().filter(|trial| trial.target.is_none());
        let baselines: Vec<(&Trial, _)> =
            baselines.filter_map(|trial| Some((trial, trial.measurement(point)?))).collect();
        let [time, count, length] = baselines.iter().fold([0.0; 3], |[time, count, length], (trial, it)| {
            [time + it.time as f64, count + it.visits as f64, length + (trial.ended - trial.started) as f64]
        });
        let spans = MergedSpans::of(baselines.iter().map(|(_, it)| &it.spans));
        let percentiles = [0.5, 0.99].map(|fraction| spans.percentile(fraction).map(|time| time as Nanos));
        let totals = recording.visits.get(point).filter(|it| it.timed_visits > 0 && recording.trials.is_empty());
        let overall = totals.map(|it| it.time as f64 / it.timed_visits as f64);
        Self {
            time: (count > 0.0).then(|| time / count).or(overall),
            visits_per_nanosecond: count / length,
            percentiles,
        }
    }
}
