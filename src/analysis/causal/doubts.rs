//! When experiments cannot know: the program's pace is set by something that pauses do not reach.

use super::Gvl;
use crate::Nanos;
use crate::analysis::units::Failures;
use crate::experiment::estimate::{Estimate, Measure, Pairs, add_pairs};
use crate::model::schedule::Usage;
use crate::model::tuning::{CONTROL_PAUSE, CONTROL_TOLERANCE, FAIR_SHARE, FEWEST_FOR_VERDICT, IDLE_BELOW};
use crate::model::{Point, PointType, Target};
use crate::replay::Load;
use crate::stats::percentile;
use crate::store::load::Recording;

pub struct Doubt {
    pub text: String,
    /// Whether no gain in throughput can be believed.
    pub is_decisive: bool,
    /// What sets the pace may be a service that the program calls, and a gain there would be real.
    pub may_be_a_service: bool,
}

pub fn of(recording: &Recording, point: &Point, gvl: Option<&Gvl>, load: Option<Load>) -> Option<Doubt> {
    if let Some(Load { per_second, capacity_per_second }) = load {
        let text = format!(
            "The load sets the pace, as at a fixed rate: {per_second:.1} a second, where the same threads could serve \
             about {capacity_per_second:.1} (replayed). So a change shows in latency and headroom, and not in throughput."
        );
        return Some(Doubt { text, is_decisive: true, may_be_a_service: false });
    }
    let throughput = Point { name: point.name.clone(), kind: PointType::Throughput };
    let spans = recording.visits.get(&Point { name: point.name.clone(), kind: PointType::Latency });
    let in_flight =
        spans.zip(recording.visits.get(&throughput)).and_then(|(spans, all)| in_flight(spans.time, all.time));
    if let Some((in_flight, gvl)) = in_flight.zip(gvl)
        && (in_flight / gvl.processes as f64).max(gvl.busy) < IDLE_BELOW
    {
        let text = format!(
            "The workers are mostly idle ({in_flight:.2} at work on average), so the load sets the pace, as at a \
             fixed rate. Throughput results need load that saturates the program."
        );
        return Some(Doubt { text, is_decisive: true, may_be_a_service: false });
    }
    let mut pairs = Pairs::new();
    add_pairs(
        &mut pairs,
        &recording.trials,
        if spans.is_some() && !recording.visits.contains_key(&throughput) { point } else { &throughput },
        Measure::WorkOrVisits,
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
    is_sure.then_some(Doubt { text, is_decisive: made_up > 60.0, may_be_a_service: true })
}

/// Why nothing that this recording says of gains can be believed, if there is such a reason.
pub fn grave(recording: &Recording) -> Option<String> {
    let failing = Failures::of(&recording.profile).filter(Failures::are_many);
    let failing =
        failing.map(|_| "So many failed that this is not the program as it should run, and nothing gets a verdict.");
    failing.map(String::from).or_else(|| busy_machine(recording))
}

/// Of the time in which it held the GVL.
pub fn share_of_cpu(recording: &Recording) -> Option<f64> {
    percentile(&shares_of_cpu(recording), 0.5)
}

/// For each half second, least first. A thread that holds the GVL and gets no CPU is waiting for other processes,
/// unless the cores had nothing else to do: then it is in native code that blocks, which is the program's own time.
fn shares_of_cpu(recording: &Recording) -> Vec<f64> {
    let share = |it: &Usage| {
        let (lost, others) = (it.held - it.cpu, it.machine_cpu - it.cpu);
        if it.machine_cpu == 0 || others >= lost { it.cpu as f64 / it.held as f64 } else { 1.0 }
    };
    let mut shares: Vec<_> = recording.usage.iter().filter(|it| it.is_telling()).map(share).collect();
    shares.sort_by(f64::total_cmp);
    shares
}

/// A service on the same machine is kept waiting then too, which makes more threads look better than they are.
pub fn busy_at_times(recording: &Recording) -> Option<String> {
    const FEWEST: usize = 5;
    const LEAST_PERCENT: usize = 10;
    let shares = shares_of_cpu(recording);
    let starved = shares.partition_point(|share| *share < FAIR_SHARE);
    let percent = 100 * starved / shares.len().max(1);
    (starved >= FEWEST && percent >= LEAST_PERCENT).then(|| {
        format!(
            "Other processes took the CPU for {percent}% of the recording, so its waits are longer than they would be. \
             Record on a quiet machine, with no more workers than cores."
        )
    })
}

pub fn busy_machine(recording: &Recording) -> Option<String> {
    let share = 100.0 * share_of_cpu(recording).filter(|share| *share < FAIR_SHARE)?;
    Some(format!(
        "Other processes took the CPU: the program got it for only {share:.0}% of the time in which it held the GVL. \
         Gains would come out wrong, so nothing gets a verdict. Run it on a quiet machine, with no more workers than cores."
    ))
}

/// How many spans were open on average. A single visit has no time between it and another.
fn in_flight(in_spans: Nanos, between_visits: Nanos) -> Option<f64> {
    (between_visits > 0).then(|| in_spans as f64 / between_visits as f64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_visit_tells_nothing_of_how_many_are_at_work() {
        assert_eq!([super::in_flight(0, 0), super::in_flight(30, 10)], [None, Some(3.0)]);
    }
}
