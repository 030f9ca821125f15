//! When experiments cannot know: the program's pace is set by something that pauses do not reach.

use super::Gvl;
use crate::experiment::estimate::{Estimate, Measure, Pairs, add_pairs};
use crate::model::tuning::{CONTROL_PAUSE, CONTROL_TOLERANCE, FEWEST_FOR_VERDICT};
use crate::model::{Point, PointType, Target};
use crate::replay::Load;
use crate::stats::percentile;
use crate::store::load::Recording;

/// A process with fewer spans than this in flight, and a GVL less busy than this, is mostly idle.
const IDLE_BELOW: f64 = 0.5;

pub struct Doubt {
    pub text: String,
    /// Whether no gain in throughput can be believed.
    pub is_decisive: bool,
}

pub fn of(recording: &Recording, point: &Point, gvl: Option<&Gvl>, load: Option<Load>) -> Option<Doubt> {
    if let Some(Load { per_second, capacity_per_second }) = load {
        let text = format!(
            "The load sets the pace, as at a fixed rate: {per_second:.1} a second, where the same threads could serve \
             about {capacity_per_second:.1} (replayed). So a change shows in latency and headroom, and not in throughput."
        );
        return Some(Doubt { text, is_decisive: true });
    }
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
    add_pairs(
        &mut pairs,
        &recording.trials,
        if spans.is_some() && in_flight.is_none() { point } else { &throughput },
        Measure::Steadiest,
    );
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

/// A thread that holds the GVL and gets no CPU is mostly waiting for other processes.
pub fn busy_machine(recording: &Recording) -> Option<String> {
    const FAIR_SHARE: i64 = 85;
    let busy = recording.usage.iter().filter(|it| it.is_telling());
    let mut shares: Vec<_> = busy.map(|it| it.cpu.saturating_mul(100) / it.held).collect();
    shares.sort_unstable();
    let share = percentile(&shares, 0.4).filter(|share| *share < FAIR_SHARE)?;
    Some(format!(
        "The program got the CPU for only {share}% of the time in which it held the GVL. Other processes were taking \
         it, or native code blocks with the GVL held. On a busy machine gains come out wrong: run it on a quiet one."
    ))
}
