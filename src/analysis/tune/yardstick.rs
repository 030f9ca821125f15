//! What runs are measured by, as a first one shows.

use super::tournament::Figures;
use crate::analysis::pace::Pace;
use crate::analysis::units::Failures;
use crate::model::tuning::WARM_SHARE;
use crate::model::{Point, PointType};
use crate::store::load::Recording;
use crate::{Error, Nanos, Result};

pub struct Yardstick {
    /// With none, it is the whole run.
    point: Option<Point>,
    has_failures: bool,
    /// From the first visit to a throughput point. `None` for any other yardstick.
    pub warmup: Option<Nanos>,
}

impl Yardstick {
    pub fn of(first: &Recording) -> Self {
        let point = first.points_by_interest().into_iter().next().filter(|_| !first.is_suite());
        let rate = point.as_ref().filter(|it| it.kind == PointType::Throughput);
        let warmup = rate.map(|it| (WARM_SHARE * first.visits[it].time as f64) as Nanos);
        Self { point, has_failures: Failures::of(&first.profile).is_some(), warmup }
    }

    /// It fails for a run that must not win.
    pub fn measure(&self, run: &Recording, wall: Nanos) -> Result<Figures> {
        if !self.has_failures && Failures::of(&run.profile).is_some() {
            return Err(Error::Unanswerable("requests failed".into()));
        }
        let memory = Some(run.all_resident_bytes as f64).filter(|it| *it > 0.0);
        let Some(point) = &self.point else { return Ok([Some(wall as f64), None, memory]) };
        let time = Pace::of(point, run).time.ok_or_else(|| Error::Unanswerable("it made no progress".into()))?;
        Ok([Some(time), Pace::of(&Point { kind: PointType::Latency, ..point.clone() }, run).time, memory])
    }
}
