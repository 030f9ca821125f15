//! The running totals of every point, over all runs.

use std::collections::BTreeMap;

use super::window::Moment;
use crate::Nanos;
use crate::model::{Point, PointType};
use crate::runtime::points::Reading;
use crate::wire::record::Visits;

#[derive(Default)]
pub struct Totals {
    pub points: BTreeMap<Point, Visits>,
    /// The last reading of each point that this run has visited.
    readings: BTreeMap<Point, Reading>,
}

impl Totals {
    /// `at` counts from the start of the recording.
    pub fn follow(&mut self, moment: &Moment, at: Nanos) {
        for (point, &reading) in &moment.readings {
            if reading.visits <= self.points.get(point).map_or(0, |known| known.visits) {
                continue;
            }
            let before = self.readings.insert(point.clone(), reading);
            let total = self.total(point, at);
            total.visits = reading.visits;
            if let Some(before) = before {
                total.timed_visits += reading.visits - before.visits;
                total.time += match point.kind {
                    PointType::Throughput => reading.last_visit - before.last_visit,
                    PointType::Latency => reading.span_time - before.span_time,
                };
            }
        }
    }

    /// The time until the next run's first visit is no time between visits.
    pub fn end_run(&mut self) {
        self.readings.clear();
    }

    fn total(&mut self, point: &Point, at: Nanos) -> &mut Visits {
        let new = || Visits { point: point.clone(), visits: 0, last: at, timed_visits: 0, time: 0 };
        let total = self.points.entry(point.clone()).or_insert_with(new);
        total.last = at;
        total
    }
}
