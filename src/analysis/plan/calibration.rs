//! What a recording says of the things that a replay of one process cannot see.

use rustc_hash::FxHashMap;

use crate::Nanos;
use crate::experiment::estimate::{Estimate, Measure, Pairs, add_pairs};
use crate::model::schedule::{Cause, Usage};
use crate::model::{Point, PointType, State, Target};
use crate::replay::{Capacity, Traffic};
use crate::stats::percentile;
use crate::store::load::Recording;

/// CPU time for each second in which a worker holds the GVL.
#[derive(Clone, Copy)]
pub(super) struct CpuUse {
    pub own: f64,
    /// Of the databases on the same machine. They get the blame for no more than the time that was spent
    /// waiting for them, so a busy neighbour is not taken to grow with the application.
    pub services: f64,
}

impl CpuUse {
    pub fn of(recording: &Recording, workers: usize) -> Self {
        let median = |ratio: fn(&Usage) -> f64| {
            let mut ratios: Vec<_> = recording.usage.iter().filter(|it| it.is_telling()).map(ratio).collect();
            ratios.sort_by(f64::total_cmp);
            percentile(&ratios, 0.5).unwrap_or(1.0)
        };
        let own = median(|it| it.cpu as f64 / it.held as f64).max(1.0);
        let others = median(|it| it.machine_cpu as f64 / it.held as f64) / workers as f64 - own;
        Self { own, services: others.min(query_waits_per_held(recording)).max(0.0) }
    }
}

fn query_waits_per_held(recording: &Recording) -> f64 {
    let stacks = &recording.profile.stacks;
    let in_query = stacks.derive(false, |above, _, node| above || stacks.frame(node.frame).is_query());
    let (mut waited, mut held) = (0, 0);
    for sample in &recording.profile.samples {
        match sample.state {
            State::Running | State::Collecting => held += sample.weight,
            State::OutsideWait if in_query[sample.stack.index()] => waited += sample.weight,
            _ => {}
        }
    }
    waited as f64 / held.max(1) as f64
}

/// After a hand-off the code runs slower, which no replay can see. Trials of fewer threads narrow it down.
pub(super) fn switch_costs(capacity: &Capacity, recording: &Recording, point: &Point) -> ([Nanos; 3], bool) {
    let most = capacity.highest_switch_cost() as f64;
    let mut pairs = Pairs::new();
    add_pairs(
        &mut pairs,
        &recording.trials,
        &Point { kind: PointType::Throughput, ..point.clone() },
        Measure::WorkOrVisits,
    );
    let trial = pairs.iter().find_map(|(target, pairs)| match target {
        Target::Threads { count } => {
            Some((*count as usize, Estimate::of(pairs.values().next()?).filter(|it| it.experiments > 1)?))
        }
        _ => None,
    });
    let measured = trial.and_then(|(threads, estimate)| {
        let gain = |cost: f64| {
            let [fewer, recorded] =
                [threads, capacity.threads()].map(|it| capacity.serve(it, Traffic::Full, cost as Nanos).per_second);
            100.0 * (1.0 - recorded / fewer)
        };
        let slope = Some((gain(most) - gain(0.0)) / most).filter(|slope| slope * most > 1.0)?;
        Some(((estimate.gain - gain(0.0)) / slope, ((estimate.gain - estimate.low) / slope).max(most / 20.0)))
    });
    // Each counts by the inverse square of its margin.
    let (cost, margin) = measured.map_or((most / 2.0, most / 2.0), |(cost, margin)| {
        let [own, prior] = [margin, most / 2.0].map(|margin| margin.powi(-2));
        ((cost * own + most / 2.0 * prior) / (own + prior), (own + prior).powf(-0.5))
    });
    ([cost, cost - margin, cost + margin].map(|cost| cost.clamp(0.0, 2.0 * most) as Nanos), measured.is_some())
}

/// By how many percent an outside wait is longer when it begins beside another of its kind, if by much.
pub(super) fn crowding(recording: &Recording) -> Option<f64> {
    const FEWEST: f64 = 100.0;
    /// Of the time in turns. Calls that take microseconds overlap mostly when the machine stalls.
    const LEAST_ADDED: f64 = 0.05;
    let (stacks, mut kinds) = (&recording.profile.stacks, FxHashMap::<_, [(f64, f64); 2]>::default());
    for process in &recording.schedule.processes {
        let (mut last_turns, mut waits) = (FxHashMap::default(), Vec::new());
        for turn in &process.turns {
            let before = last_turns.insert(turn.actor, turn).filter(|_| turn.cause == Cause::Outside);
            waits.extend(before.filter(|it| turn.ready > it.ended).map(|it| (it.ended, turn.ready, it.stack)));
        }
        waits.sort_unstable();
        let mut busy_until = FxHashMap::<_, Nanos>::default();
        for (began, ended, stack) in waits {
            let Some(site) = stacks.sites(stack).next().map(|site| (site.frame, site.line)) else { continue };
            let until = busy_until.entry(site).or_default();
            let (time, count) = &mut kinds.entry(stack).or_default()[usize::from(began < *until)];
            (*time, *count, *until) = (*time + (ended - began) as f64, *count + 1.0, ended.max(*until));
        }
    }
    let [time, expected, count] =
        kinds.values().filter(|[alone, _]| alone.1 >= 3.0).fold([0.0; 3], |sums, [alone, beside]| {
            [sums[0] + beside.0, sums[1] + beside.1 * alone.0 / alone.1, sums[2] + beside.1]
        });
    let held: Nanos = recording.schedule.processes.iter().flat_map(|it| &it.turns).map(|it| it.ended - it.began).sum();
    let is_notable = count >= FEWEST && time - expected >= LEAST_ADDED * held as f64;
    Some(100.0 * (time / expected - 1.0)).filter(|percent| is_notable && *percent >= 50.0)
}
