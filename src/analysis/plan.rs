//! What other numbers of threads and workers would give.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::experiment::estimate::{Estimate, Measure, Pairs, add_pairs};
use crate::model::schedule::{Cause, Usage};
use crate::model::{Point, PointType, Target};
use crate::replay::{Capacity, Refusal};
use crate::stats::percentile;
use crate::store::load::Recording;

const USUAL_THREADS: [usize; 6] = [1, 2, 3, 5, 8, 16];
/// A smaller setting is preferred when it gives this share of the best.
const NEARLY_BEST: f64 = 0.95;
/// Of any replayed throughput, and more for each doubling of the recorded threads or workers.
const MODEL_ERROR: f64 = 0.04;
const ERROR_PER_DOUBLING: f64 = 0.04;

/// What the user asked for. Whatever is left out is chosen.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grid {
    pub threads: Vec<usize>,
    pub workers: Vec<usize>,
    pub cores: Option<usize>,
    pub pool: Option<usize>,
    /// Arrivals a second, for all workers together.
    pub rate: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub kind: &'static str,
    pub warnings: Vec<String>,
    pub assumptions: Vec<String>,
    /// What a job is: the spans of this point.
    pub of: String,
    pub recorded: Recorded,
    pub cores: usize,
    pub rate: Option<f64>,
    pub settings: Vec<Row>,
    /// A place in `settings`.
    pub recommended: Option<usize>,
    /// Live trials of fewer threads have set the cost of a switch between threads.
    pub is_calibrated: bool,
}

#[derive(Debug, Serialize)]
pub struct Recorded {
    pub threads: usize,
    pub workers: usize,
    pub per_second: f64,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub threads: usize,
    pub workers: usize,
    /// At a given rate, that rate if it can be served.
    pub per_second: f64,
    pub low: f64,
    pub high: f64,
    pub capacity_per_second: f64,
    pub can_serve: bool,
    /// `None` where the queue would grow without end.
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub gvl_busy: f64,
    pub memory_bytes: u64,
}

struct Model<'a> {
    capacity: Capacity,
    /// What a switch of threads costs: the best guess, the least and the most.
    switch_costs: [Nanos; 3],
    /// For each second with the GVL: the process's CPU time, and the whole machine's.
    cpu_per_held: [f64; 2],
    cores: usize,
    grid: &'a Grid,
    resident_bytes: u64,
}

impl Plan {
    pub fn of(recording: &Recording, grid: &Grid) -> Result<Self, Refusal> {
        let points = recording.points_by_interest();
        let point =
            points.into_iter().find(|it| it.kind == PointType::Latency && !it.is_part()).ok_or(Refusal::NoSchedule)?;
        let (schedule, stacks) = (&recording.schedule, &recording.profile.stacks);
        let capacity = Capacity::of(schedule, &recording.stack_times.undisturbed, stacks, &point, grid.pool)?;
        let recorded = Recorded {
            threads: capacity.threads(),
            workers: capacity.processes,
            per_second: capacity.recorded_per_second,
        };
        let (switch_costs, is_calibrated) = switch_costs(&capacity, recording, &point);
        let cores = grid.cores.unwrap_or(recording.header.cores).max(1);
        let mut warnings = recording.warnings.clone();
        warnings.extend(
            capacity
                .has_unsized_pool()
                .then(|| "The application takes from a pool that was never empty. Give its size with --pool.".into()),
        );
        warnings.extend(crowding(recording).map(|percent| {
            format!("Outside waits were {percent:.0}% longer when they overlapped, so the service behind them slows under load. Figures for more threads or workers are too kind.")
        }));
        let cpu_per_held = cpu_per_held(recording, recorded.workers, grid.cores.is_none());
        let model =
            Model { capacity, switch_costs, cpu_per_held, cores, grid, resident_bytes: recording.resident_bytes };

        let or_usual = |given: &[usize], usual: Vec<usize>| {
            let mut counts = if given.is_empty() { usual } else { given.to_vec() };
            counts.sort_unstable();
            counts.dedup();
            counts
        };
        let threads = or_usual(&grid.threads, [&USUAL_THREADS[..], &[recorded.threads]].concat());
        let workers = or_usual(&grid.workers, vec![1, recorded.workers, cores.div_ceil(2), cores]);
        let mut settings: Vec<_> = threads.iter().flat_map(|threads| model.rows(*threads, &workers)).collect();
        settings.sort_by_key(|row| (row.workers, row.threads));
        let (assumptions, recommended) = (assumptions(is_calibrated, grid), recommend(&settings, grid.rate.is_some()));
        Ok(Self {
            kind: "plan",
            warnings,
            assumptions,
            of: point.name,
            recorded,
            cores,
            rate: grid.rate,
            settings,
            recommended,
            is_calibrated,
        })
    }
}

impl Model<'_> {
    fn rows(&self, threads: usize, workers: &[usize]) -> Vec<Row> {
        let [usual, cheap, dear] = self.switch_costs.map(|cost| self.capacity.serve(threads, None, cost));
        let doublings = |asked: usize, recorded: usize| (asked as f64 / recorded as f64).log2().abs();
        let row = |&workers: &usize| {
            // Workers share the cores, with one another and with whatever else ran beside the recording.
            let [unhindered, crowded] =
                self.cpu_per_held.map(|cpu| (self.cores as f64 / (workers as f64 * usual.gvl_busy * cpu)).min(1.0));
            let all = |per_second: f64, share: f64| workers as f64 * per_second * share;
            let capacity = all(usual.per_second, crowded);
            let distance = doublings(threads, self.capacity.threads()) + doublings(workers, self.capacity.processes);
            let margin = (MODEL_ERROR + ERROR_PER_DOUBLING * distance).hypot(self.capacity.error / 100.0);
            let low = all(cheap.per_second.min(dear.per_second).min(usual.per_second), crowded) * (1.0 - margin);
            let high = all(cheap.per_second.max(dear.per_second).max(usual.per_second), crowded.midpoint(unhindered))
                * (1.0 + margin);
            let can_serve = self.grid.rate.is_none_or(|rate| rate < capacity);
            let at_rate = self
                .grid
                .rate
                .filter(|_| can_serve)
                .map(|rate| self.capacity.serve(threads, Some(rate / workers as f64), self.switch_costs[0]));
            let (service, slowdown) = at_rate.as_ref().map_or((&usual, crowded), |it| (it, 1.0));
            let latency = |at| {
                percentile(&service.latencies, at).filter(|_| can_serve).map(|time| (time as f64 / slowdown) as Nanos)
            };
            let [per_second, low, high] = [capacity, low, high].map(|it| it.min(self.grid.rate.unwrap_or(f64::MAX)));
            Row {
                threads,
                workers,
                per_second,
                low,
                high,
                capacity_per_second: capacity,
                can_serve,
                p50_ns: latency(0.5),
                p99_ns: latency(0.99),
                gvl_busy: service.gvl_busy,
                memory_bytes: self.resident_bytes.saturating_mul(workers as u64),
            }
        };
        workers.iter().map(row).collect()
    }
}

/// The fewest workers, and then threads, that come near the best. `settings` are in that order.
fn recommend(settings: &[Row], has_rate: bool) -> Option<usize> {
    let merit =
        |row: &Row| if has_rate { row.p99_ns.map_or(0.0, |time| 1.0 / time.max(1) as f64) } else { row.per_second };
    let best = settings.iter().map(merit).fold(0.0, f64::max);
    settings.iter().position(|row| best > 0.0 && merit(row) >= NEARLY_BEST * best)
}

/// After a hand-off the code runs slower, which no replay can see. Trials of fewer threads narrow it down.
fn switch_costs(capacity: &Capacity, recording: &Recording, point: &Point) -> ([Nanos; 3], bool) {
    let most = capacity.dearest_switch() as f64;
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
                [threads, capacity.threads()].map(|it| capacity.serve(it, None, cost as Nanos).per_second);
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

fn cpu_per_held(recording: &Recording, workers: usize, is_same_machine: bool) -> [f64; 2] {
    let median = |ratio: fn(&Usage) -> f64| {
        let mut ratios: Vec<_> = recording.usage.iter().filter(|it| it.is_telling()).map(ratio).collect();
        ratios.sort_by(f64::total_cmp);
        percentile(&ratios, 0.4).unwrap_or(1.0)
    };
    let own = median(|it| it.cpu as f64 / it.held as f64).max(1.0);
    [
        own,
        if is_same_machine {
            own.max(median(|it| it.machine_cpu as f64 / it.held as f64) / workers as f64)
        } else {
            own
        },
    ]
}

/// By how many percent an outside wait is longer when it begins beside another of its kind, if by much.
fn crowding(recording: &Recording) -> Option<f64> {
    const FEWEST: f64 = 100.0;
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
    Some(100.0 * (time / expected - 1.0)).filter(|percent| count >= FEWEST && *percent >= 50.0)
}

fn assumptions(is_calibrated: bool, grid: &Grid) -> Vec<String> {
    let lines = [
        Some("The database and other services stay as fast under more load."),
        Some("The mix of work stays as recorded, and each worker has its own locks and pools."),
        Some("Memory is that of the largest process for each worker, with nothing shared."),
        grid.rate.map(|_| "Arrivals are evenly spaced, and served in order. Bursts, or kept-alive connections under Puma 6, lengthen p99."),
        (!is_calibrated).then_some(
            "No live trial of fewer threads has measured what a switch of threads costs, so intervals are wide.",
        ),
    ];
    lines.into_iter().flatten().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SECOND;
    use crate::model::Stage;
    use crate::replay::simulated::{Line, Line::*, record};

    const PROGRAM: [Line; 2] = [Work(2000), Sleep(6000)];

    fn plan(grid: &Grid) -> Plan {
        let (run, mut recording) = (record(&PROGRAM, 2, "requests", 4 * SECOND, 1), Recording::default());
        recording.visits.extend(run.schedule.points.iter().map(|point| (point.clone(), Default::default())));
        (recording.schedule, recording.profile.stacks, recording.header.cores) = (run.schedule, run.stacks, 2);
        [(Stage::Baseline, 0), (Stage::Idle, 4 * SECOND)]
            .into_iter()
            .for_each(|(stage, at)| recording.stack_times.enter(stage, at));
        Plan::of(&recording, grid).unwrap()
    }

    #[test]
    fn it_finds_the_throughput_of_thread_counts_that_were_not_recorded() {
        for row in plan(&Grid { threads: vec![1, 4, 16], workers: vec![1], ..Grid::default() }).settings {
            let real = record(&PROGRAM, row.threads as u32, "requests", 20 * SECOND, 2).visits as f64 / 20.0;
            assert!(
                (row.low..=row.high).contains(&real) && (row.per_second / real - 1.0).abs() < 0.04,
                "{row:?} for {real}"
            );
        }
    }

    #[test]
    fn workers_stop_helping_when_the_cores_are_full() {
        let rates: Vec<_> = plan(&Grid { threads: vec![16], workers: vec![1, 2, 4], ..Grid::default() })
            .settings
            .iter()
            .map(|it| it.per_second)
            .collect();
        assert!((rates[1] / rates[0] - 2.0).abs() < 0.01 && rates[2] / rates[1] < 1.05, "{rates:?}");
    }

    #[test]
    fn a_rate_that_cannot_be_served_has_no_latency_and_is_never_recommended() {
        let plan = plan(&Grid { threads: vec![1, 4], workers: vec![1], rate: Some(200.0), ..Grid::default() });
        assert_eq!(
            plan.settings.iter().map(|it| (it.can_serve, it.p50_ns.is_some())).collect::<Vec<_>>(),
            [(false, false), (true, true)]
        );
        assert_eq!((plan.recommended, plan.settings[1].per_second), (Some(1), 200.0));
    }
}
