//! The recorded jobs of one process, replayed with other numbers of threads.

use std::ops::Range;

use super::jobs::{Arrivals, JobPool, Outcome, Rules};
use super::places::Speedups;
use super::resources::Resources;
use super::script::{Places, Script};
use super::stretches::{Refusal, choose_stretches, mark_times};
use crate::model::schedule::Schedule;
use crate::model::tuning::{FAITHFUL_WITHIN, FEWEST_JOBS, FULL_LOAD};
use crate::model::{Point, PointType, Stacks};
use crate::{MICROSECOND, Nanos, SECOND};

pub struct Capacity {
    pool: JobPool,
    resources: Resources,
    spans: u32,
    /// How many processes took jobs, and how many they finished a second in all.
    pub processes: usize,
    pub recorded_per_second: f64,
    /// By how many percent the replay of the recorded setting is slower than the recording.
    pub error: f64,
    /// Whether the recorded load gave the threads about all the work that they could take.
    pub was_saturated: bool,
    /// As a share: how far the mean job may be from that of a longer recording.
    pub sampling_margin: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Full,
    /// For all the workers together.
    Random {
        per_second: f64,
        workers: usize,
    },
}

/// What one process does at one setting.
pub struct Service {
    pub per_second: f64,
    /// Sorted. At a given rate they include the wait for a thread.
    pub latencies: Vec<Nanos>,
    pub gvl_busy: f64,
}

impl Capacity {
    /// The spans of `point` are the jobs. `pool_size` is that of every connection pool.
    pub fn of(
        schedule: &Schedule,
        undisturbed: &[Range<Nanos>],
        stacks: &Stacks,
        point: &Point,
        pool_size: Option<usize>,
    ) -> Result<Self, Refusal> {
        let spans = schedule.points.iter().position(|it| it.name == point.name && it.kind == PointType::Latency);
        let spans = spans.ok_or(Refusal::NoSchedule)? as u32;
        let (stretches, mut places) = (choose_stretches(undisturbed, &mark_times(schedule, spans)), Places::default());
        let mut pools = Vec::new();
        for process in &schedule.processes {
            let (mut pool, mut resources) = (JobPool::default(), Resources::of(stacks));
            for stretch in &stretches {
                let script = Script::of(process, stretch.clone(), stacks, &mut places);
                pool.add(script, spans, |steps, times| resources.mark(steps, times, &places));
            }
            pools.extend((pool.count() > 0).then_some((pool, resources)));
        }
        let seconds = stretches.iter().map(|it| it.end - it.start).sum::<Nanos>() as f64 / SECOND as f64;
        let (processes, finished) = (pools.len(), mark_times(schedule, spans));
        let finished =
            finished.iter().filter(|at| stretches.iter().any(|it| it.start < **at && **at <= it.end)).count();
        let busiest =
            pools.into_iter().max_by_key(|(pool, _)| pool.count()).filter(|(pool, _)| pool.count() >= FEWEST_JOBS);
        let (pool, mut resources) = busiest.ok_or(Refusal::TooShort)?;
        let (cycles, in_jobs) = pool.recorded();
        resources.size(None, in_jobs);
        let mut it = Self {
            pool,
            resources,
            spans,
            processes,
            recorded_per_second: finished as f64 / seconds,
            error: 0.0,
            was_saturated: false,
            sampling_margin: 0.0,
        };
        let [asked, full] = [Arrivals::AsThreadsAsk, Arrivals::Saturating].map(|how| it.play(it.threads(), how, 0));
        it.error = 100.0 * (asked.cycles.iter().sum::<Nanos>() as f64 / cycles.max(1) as f64 - 1.0);
        it.was_saturated = asked.per_second(it.threads()) >= FULL_LOAD * full.per_second(it.threads());
        it.sampling_margin = full.relative_margin();
        it.resources.size(pool_size, in_jobs);
        // Resources are inferred, so this replay gets more room than one that keeps the recorded order.
        if it.error.abs() <= 2.0 * FAITHFUL_WITHIN { Ok(it) } else { Err(Refusal::Unfaithful(it.error)) }
    }

    /// As recorded.
    pub fn threads(&self) -> usize {
        self.pool.threads
    }

    /// The most that a switch of threads could add to the turn after it: a few hand-offs, and no more
    /// than a recorded turn, which holds that cost.
    pub fn highest_switch_cost(&self) -> Nanos {
        (3 * self.pool.gaps.handoff).min(self.pool.gaps.turn).max(30 * MICROSECOND)
    }

    pub fn has_unsized_pool(&self) -> bool {
        self.resources.has_unsized_pool()
    }

    /// `switch_cost` is what a switch of threads adds to the turn after it.
    pub fn serve(&self, threads: usize, traffic: Traffic, switch_cost: Nanos) -> Service {
        let (arrivals, rate) = match traffic {
            Traffic::Full => (Arrivals::Saturating, None),
            Traffic::Random { per_second, workers } => {
                (Arrivals::Random { gap: SECOND as f64 / per_second, turn: workers }, Some(per_second / workers as f64))
            }
        };
        let outcome = self.play(threads, arrivals, switch_cost);
        let spans = outcome.spans.iter().filter(|(point, ..)| *point == self.spans).map(|(.., length)| *length);
        let mut latencies: Vec<_> = if rate.is_some() { outcome.cycles.clone() } else { spans.collect() };
        latencies.sort_unstable();
        let gvl_busy = outcome.gvl_held as f64 / outcome.length.max(1) as f64;
        Service { per_second: rate.unwrap_or_else(|| outcome.per_second(threads)), latencies, gvl_busy }
    }

    fn play(&self, threads: usize, arrivals: Arrivals, switch_cost: Nanos) -> Outcome {
        let rules = Rules { threads, arrivals, switch_cost, capacities: &self.resources.capacities };
        self.pool.play(Speedups::default(), rules)
    }
}
