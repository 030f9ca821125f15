//! The timing of one trial, fitted to the rate of progress.

use std::collections::BTreeMap;

use crate::Nanos;
use crate::model::histogram;
use crate::model::tuning::{
    LONGEST_SETTLING, PATIENCE, SETTLING_FOR_WORK, SHORTEST_SETTLING, SLOW_CYCLE, WINDOW_FOR_WORK, WINDOW_PER_SETTLING,
};
use crate::model::{Measurement, Point, PointType, TargetKind};
use crate::runtime::points::Reading;
use crate::runtime::shared::SharedState;

/// The shared state as it stood at one time.
#[derive(Clone)]
pub struct Moment {
    pub real: Nanos,
    pub delay: Nanos,
    work: Nanos,
    objects: i64,
    pub readings: BTreeMap<Point, Reading>,
}

impl Moment {
    pub fn of(shared: &SharedState, now: Nanos) -> Self {
        Self {
            real: now,
            delay: shared.delay(),
            work: shared.work.get(),
            objects: shared.objects.get(),
            readings: shared.points.read().collect(),
        }
    }

    /// The virtual time.
    pub fn clock(&self) -> Nanos {
        self.real - self.delay
    }

    pub fn visits_since(&self, earlier: &Self, point: &Point) -> u64 {
        self.reading(point).visits - earlier.reading(point).visits
    }

    fn reading(&self, point: &Point) -> Reading {
        self.readings.get(point).copied().unwrap_or_default()
    }
}

/// How fast the program goes when left alone.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// Between one visit and the next, by any thread.
    gap: Nanos,
    /// Between two visits by one thread, or the length of a span: the time that a change takes to
    /// show at the point.
    cycle: Nanos,
    /// Visits are too slow to count, and the work inside them keeps the GVL busy enough to stand for them.
    counts_work: bool,
}

impl Pace {
    pub fn between(from: &Moment, to: &Moment, point: &Point) -> Self {
        let (before, after) = (from.reading(point), to.reading(point));
        let visits = to.visits_since(from, point).max(1) as Nanos;
        let gap = (to.clock() - from.clock()) / visits;
        let cycles = (after.cycles - before.cycles).max(1) as Nanos;
        let span = (after.span_time - before.span_time) / visits;
        let of_spans = Point { name: point.name.clone(), kind: PointType::Latency };
        let latency = (to.reading(&of_spans).span_time - from.reading(&of_spans).span_time) / visits;
        let cycle = ((after.cycle_time - before.cycle_time) / cycles).max(span).max(gap);
        let is_busy = 2 * (to.work - from.work) >= to.clock() - from.clock();
        let counts_work =
            point.is_automatic() && point.kind == PointType::Throughput && latency >= SLOW_CYCLE && is_busy;
        Self { gap, cycle, counts_work }
    }

    pub fn blend(self, other: Self) -> Self {
        if self.counts_work {
            return self;
        }
        Self { gap: self.gap.midpoint(other.gap), cycle: self.cycle.midpoint(other.cycle), ..other }
    }
}

pub struct Outcome {
    /// When measuring began.
    pub from: Moment,
    pub measurements: Vec<Measurement>,
    pub pace: Pace,
    /// Progress stopped, and the trial was cut off.
    pub stalled: bool,
}

pub struct Window {
    primary: Point,
    pace: Pace,
    /// Its block changes how long the work takes, so that is no measure of progress.
    is_real_change: bool,
    switched: Moment,
    settled: Option<Moment>,
    /// As they stood when measuring began.
    histograms: BTreeMap<Point, Vec<u32>>,
    settling: Nanos,
    length: Nanos,
    patience: Nanos,
    /// The primary point's count, and the real time when it last rose.
    latest: (u64, Nanos),
}

impl Window {
    /// `wait` is the usual length of the target's waits.
    pub fn open(switched: Moment, primary: Point, pace: Pace, wait: Nanos, is_real_change: bool) -> Self {
        // With one thread at work, a cycle is a gap, and the first visit shows that it has passed.
        let settling = (pace.cycle * 3 / 2 - pace.gap).max(wait);
        Self {
            settling: settling.clamp(SHORTEST_SETTLING, LONGEST_SETTLING),
            length: pace.cycle.clamp(SHORTEST_SETTLING, LONGEST_SETTLING) * WINDOW_PER_SETTLING,
            patience: PATIENCE.max(10 * pace.cycle),
            latest: (switched.reading(&primary).visits, switched.real),
            settled: None,
            histograms: BTreeMap::new(),
            switched,
            primary,
            pace,
            is_real_change,
        }
    }

    /// Both steps end just after a visit, so that slow points are measured in whole visits.
    pub fn poll(&mut self, shared: &SharedState, now: &Moment) -> Option<Outcome> {
        if self.pace.counts_work {
            return self.poll_work(shared, now);
        }
        let visits = now.reading(&self.primary).visits;
        let just_visited = visits > self.latest.0;
        if just_visited {
            self.latest = (visits, now.real);
        }
        let stalled = now.real - self.latest.1 > self.patience;
        let (from, length) = match &self.settled {
            Some(settled) => (settled, self.length),
            None => (&self.switched, self.settling),
        };
        // Near a speedup of 100%, the virtual clock can all but stop.
        let long_enough = now.clock() - from.clock() >= length || now.real - from.real >= 4 * length;
        let due = just_visited && long_enough;
        if stalled || (due && self.settled.is_some()) {
            let measure = |point| self.measure(point, from, now, stalled);
            let mut measurements: Vec<_> = now.readings.keys().map(measure).collect();
            for (point, after) in shared.points.histograms().filter(|_| self.settled.is_some()) {
                let before = self.histograms.get(&point).map_or(&[][..], Vec::as_slice);
                let measurement = measurements.iter_mut().find(|it| it.point == point);
                measurement.into_iter().for_each(|it| it.spans = histogram::growth(before, &after));
            }
            let pace = Pace::between(from, now, &self.primary);
            return Some(Outcome { from: from.clone(), measurements, pace, stalled });
        }
        if due {
            self.settled = Some(now.clone());
            self.histograms = shared.points.histograms().collect();
        }
        None
    }

    /// Work follows a switch at once, so these trials need not wait for any visit.
    fn poll_work(&mut self, shared: &SharedState, now: &Moment) -> Option<Outcome> {
        // Requests in hand have to end before fewer threads are at work.
        let drains = self.is_real_change && shared.experiment.get().treatment.kind == TargetKind::Threads;
        let settling = if drains { self.pace.cycle * 2 / 3 } else { SETTLING_FOR_WORK };
        let length = if self.is_real_change { 3 * WINDOW_FOR_WORK } else { WINDOW_FOR_WORK };
        let Some(from) = &self.settled else {
            self.settled = (now.real - self.switched.real >= settling).then(|| now.clone());
            return None;
        };
        let work = if self.is_real_change { now.objects - from.objects } else { now.work - from.work };
        let visits = now.visits_since(from, &self.primary);
        (now.real - from.real >= length).then(|| {
            let measurement = Measurement {
                work: Some(work),
                ..Measurement::new(self.primary.clone(), visits, now.clock() - from.clock())
            };
            Outcome { from: from.clone(), measurements: vec![measurement], pace: self.pace, stalled: work == 0 }
        })
    }

    /// What the delay should be by `now`, if it grew by this many percent of the time.
    pub fn delay_at(&self, now: Nanos, percent: u8) -> Nanos {
        self.switched.delay + (now - self.switched.real) * Nanos::from(percent) / 100
    }

    /// The real time that this trial cost the program.
    pub fn time_lost(&self, now: &Moment, usual: &Pace) -> Nanos {
        if self.pace.counts_work {
            return now.delay - self.switched.delay;
        }
        let work = now.visits_since(&self.switched, &self.primary) as Nanos * usual.gap;
        (now.real - self.switched.real - work).min(now.delay - self.switched.delay).max(0)
    }

    fn measure(&self, point: &Point, from: &Moment, to: &Moment, stalled: bool) -> Measurement {
        let (before, after) = (from.reading(point), to.reading(point));
        let visits = to.visits_since(from, point);
        let whole_visits = !stalled && visits > 0 && from.visits_since(&self.switched, point) > 0;
        let time = match point.kind {
            PointType::Latency => after.span_time - before.span_time,
            PointType::Throughput if whole_visits => after.last_visit - before.last_visit,
            PointType::Throughput => to.clock() - from.clock(),
        };
        Measurement::new(point.clone(), visits, time)
    }
}
