//! A plan for requests or jobs: one worker is replayed, and the workers share the cores.

use super::calibration::{self, CpuUse};
use super::{Grid, Plan, Recorded, Row, doublings, or_usual};
use crate::Nanos;
use crate::analysis::causal::share_of_cpu;
use crate::model::PointType;
use crate::model::tuning::{PLAN_ERROR, PLAN_ERROR_PER_DOUBLING};
use crate::replay::{Capacity, Refusal, Traffic};
use crate::stats::percentile;
use crate::store::load::Recording;

const USUAL_THREADS: [usize; 6] = [1, 2, 3, 5, 8, 16];

struct Model {
    capacity: Capacity,
    /// What a switch of threads costs: the best guess, the least and the most.
    switch_costs: [Nanos; 3],
    cpu: CpuUse,
    cores: usize,
    rate: Option<f64>,
    /// Every throughput is multiplied by this, so that the recorded setting gives what was measured.
    scale: f64,
    /// How much of a core the program got when it wanted one. With more, it would have done more.
    share_of_cpu: f64,
    resident_bytes: u64,
}

pub(super) fn plan(recording: &Recording, grid: &Grid) -> Result<Plan, Refusal> {
    let mut points = recording.points_by_interest().into_iter();
    let point = points.find(|it| it.kind == PointType::Latency && !it.is_part()).ok_or(Refusal::NoSchedule)?;
    let (schedule, stacks) = (&recording.schedule, &recording.profile.stacks);
    let capacity = Capacity::of(schedule, &recording.stack_times.undisturbed, stacks, &point, grid.pool)?;
    let (threads, workers, per_second) = (capacity.threads(), capacity.processes, capacity.recorded_per_second);
    let (switch_costs, is_calibrated) = calibration::switch_costs(&capacity, recording, &point);
    let mut model = Model {
        switch_costs,
        cpu: CpuUse::of(recording, workers),
        cores: recording.header.cores.max(1),
        rate: None,
        scale: 1.0,
        share_of_cpu: share_of_cpu(recording).unwrap_or(1.0).min(1.0),
        resident_bytes: recording.resident_bytes,
        capacity,
    };
    let replayed = model.rows(threads, &[workers])[0].per_second;
    // A light load says only that the setting can do no less.
    let is_measured = model.capacity.was_saturated || per_second > replayed;
    model.scale = if is_measured && replayed > 0.0 { per_second / replayed } else { 1.0 };
    (model.cores, model.rate) = (grid.cores(recording), grid.rate);

    let worker_counts = or_usual(&grid.workers, &[1, workers, model.cores.div_ceil(2), model.cores]);
    let thread_counts = or_usual(&grid.threads, &[&USUAL_THREADS[..], &[threads]].concat());
    let mut settings: Vec<_> = thread_counts.iter().flat_map(|it| model.rows(*it, &worker_counts)).collect();
    settings.sort_by_key(|row| (row.workers, row.threads));
    let (recorded, baseline) =
        (Recorded { threads, workers, per_second, duration_ns: None }, model.rows(threads, &[workers]).remove(0));
    Ok(Plan {
        warnings: warnings(recording, &model.capacity),
        assumptions: assumptions(is_calibrated, is_measured, grid),
        is_calibrated,
        ..Plan::advising(point.name, recorded, grid, model.cores, settings, &baseline)
    })
}

impl Model {
    fn rows(&self, threads: usize, workers: &[usize]) -> Vec<Row> {
        let [usual, cheap, dear] = self.switch_costs.map(|cost| self.capacity.serve(threads, Traffic::Full, cost));
        let row = |&workers: &usize| {
            let [unhindered, crowded] = [self.cpu.own, self.cpu.own + self.cpu.services]
                .map(|cpu| self.scale * (self.cores as f64 / (workers as f64 * usual.gvl_busy * cpu)).min(1.0));
            let speed = crowded.midpoint(unhindered);
            let capacity = workers as f64 * usual.per_second * speed;
            let distance = doublings(threads, self.capacity.threads()) + doublings(workers, self.capacity.processes);
            let margin = (PLAN_ERROR + PLAN_ERROR_PER_DOUBLING * distance)
                .hypot(self.capacity.error / 100.0)
                .hypot(self.capacity.sampling_margin);
            let [slowest, fastest] =
                [f64::min, f64::max].map(|pick| pick(usual.per_second, pick(cheap.per_second, dear.per_second)));
            let low = workers as f64 * slowest * crowded * (1.0 - margin).max(0.0);
            let high = workers as f64 * fastest * unhindered * (1.0 + margin) / self.share_of_cpu;
            let can_serve = self.rate.is_none_or(|rate| rate < capacity);
            // The cores are crowded only as far as the workers are busy.
            let speed = self.scale - (self.scale - speed) * self.rate.map_or(1.0, |rate| (rate / capacity).min(1.0));
            let at_rate = self.rate.filter(|_| can_serve).map(|rate| {
                let traffic = Traffic::Random { per_second: rate / speed, workers };
                self.capacity.serve(threads, traffic, self.switch_costs[0])
            });
            let service = at_rate.as_ref().unwrap_or(&usual);
            let [p50_ns, p99_ns] = [0.5, 0.99].map(|at| {
                percentile(&service.latencies, at).filter(|_| can_serve).map(|time| (time as f64 / speed) as Nanos)
            });
            let [per_second, low, high] = [capacity, low, high].map(|it| it.min(self.rate.unwrap_or(f64::MAX)));
            Row {
                threads,
                workers,
                per_second,
                low,
                high,
                capacity_per_second: capacity,
                can_serve,
                p50_ns,
                p99_ns,
                gvl_busy: service.gvl_busy,
                memory_bytes: self.resident_bytes.saturating_mul(workers as u64),
                duration_ns: None,
            }
        };
        workers.iter().map(row).collect()
    }
}

fn warnings(recording: &Recording, capacity: &Capacity) -> Vec<String> {
    let pool = capacity
        .has_unsized_pool()
        .then(|| "The application takes from a pool that was never empty. Give its size with --pool.".into());
    let crowding = calibration::crowding(recording).map(|percent| {
        format!(
            "Outside waits were {percent:.0}% longer when they overlapped, so the service behind them slows under \
             load. Figures for more threads or workers are too kind."
        )
    });
    pool.into_iter().chain(crowding).collect()
}

fn assumptions(is_calibrated: bool, is_measured: bool, grid: &Grid) -> Vec<String> {
    let lines = [
        Some("The database and other services stay as fast under more load."),
        Some("The mix of work stays as recorded, and each worker has its own locks and pools."),
        Some("Memory is that of the largest process for each worker, with nothing shared."),
        grid.rate.map(|_| {
            "Arrivals are random, go to the workers in turn, and are served in order. Bursts, or kept-alive \
             connections under Puma 6, lengthen p99."
        }),
        (!is_measured).then_some("The recorded load left the threads idle, so the recorded setting is replayed too."),
        (!is_calibrated).then_some(
            "No live trial of fewer threads has measured what a switch of threads costs, so intervals are wide.",
        ),
    ];
    lines.into_iter().flatten().map(String::from).collect()
}
