//! When experiments cannot know: the program's pace is set by something that pauses do not reach.

use super::Gvl;
use crate::experiment::estimate::{Estimate, Pairs, add_pairs};
use crate::model::tuning::{CONTROL_PAUSE, CONTROL_TOLERANCE, FEWEST_FOR_VERDICT};
use crate::model::{Point, PointType, Target};
use crate::store::load::Recording;

/// A process with fewer spans than this in flight, and a GVL less busy than this, is mostly idle.
const IDLE_BELOW: f64 = 0.5;

pub struct Doubt {
    pub text: String,
    /// Whether no gain in throughput can be believed.
    pub is_decisive: bool,
}

pub fn of(recording: &Recording, point: &Point, gvl: Option<&Gvl>) -> Option<Doubt> {
    let throughput = Point { name: point.name.clone(), kind: PointType::Throughput };
    let spans = recording.visits.get(&Point { name: point.name.clone(), kind: PointType::Latency });
    let in_flight =
        spans.zip(recording.visits.get(&throughput)).map(|(spans, all)| spans.time as f64 / all.time as f64);
    if let Some((in_flight, gvl)) = in_flight.zip(gvl)
        && (in_flight / gvl.processes as f64).max(gvl.busy) < IDLE_BELOW
    {
        let text = format!(
            "The workers are mostly idle ({in_flight:.2} at work on average), so the load sets the pace, as at a \
             fixed rate. Throughput results need load that saturates the program."
        );
        return Some(Doubt { text, is_decisive: true });
    }
    let mut pairs = Pairs::new();
    add_pairs(&mut pairs, &recording.trials, if spans.is_some() && in_flight.is_none() { point } else { &throughput });
    let control = Estimate::of(pairs.get(&Target::Control)?.get(&CONTROL_PAUSE)?)?;
    let made_up = 100.0 * control.gain / f64::from(CONTROL_PAUSE);
    let text = format!(
        "When every thread was paused, the program made up {:.0}% of the lost time. So something outside sets its \
         pace: load at a fixed rate, a timer or a saturated service. Gains are overstated, except where they \
         speed that thing up.",
        made_up.min(100.0)
    );
    let is_sure = control.experiments >= FEWEST_FOR_VERDICT && control.low > CONTROL_TOLERANCE;
    is_sure.then_some(Doubt { text, is_decisive: made_up > 60.0 })
}
