//! Takes a steady schedule as jobs or as threads, checks that it replays as it ran, and predicts changes.

use std::ops::Range;

use super::jobs::{Arrivals, JobPool, Rules};
use super::places::Speedups;
use super::prediction::Prediction;
use super::script::{Places, Script};
use super::stretches::{Refusal, choose_stretches, mark_times};
use super::threads::Window;
use super::{Place, Replayed};
use crate::model::schedule::Schedule;
use crate::model::tuning::*;
use crate::model::{Point, PointType, Stacks};
use crate::{Nanos, SECOND};

enum Model {
    /// `visits` and `spans` are the points of the jobs.
    Jobs {
        pools: Vec<JobPool>,
        visits: u32,
        spans: u32,
        is_saturated: bool,
    },
    Threads(Vec<Window>),
}

pub struct Replay {
    points: Vec<Point>,
    places: Places,
    model: Model,
    /// For each point and block, the time that the unchanged replay takes.
    unchanged: Vec<Vec<f64>>,
    /// By how many percent that is slower than the recording.
    pub error: f64,
    /// The stretches that it covers.
    pub stretches: Vec<Range<Nanos>>,
}

/// Of a server whose threads waited for work.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Load {
    pub per_second: f64,
    /// With the next job always there.
    pub capacity_per_second: f64,
}

impl Replay {
    /// `schedule` is in order of time. `undisturbed` are the stretches with no experiment.
    pub fn of(
        schedule: &Schedule,
        undisturbed: &[Range<Nanos>],
        stacks: &Stacks,
        primary: &Point,
    ) -> Result<Self, Refusal> {
        let index =
            |kind| schedule.points.iter().position(|it| it.name == primary.name && it.kind == kind).map(|it| it as u32);
        let own = index(primary.kind).filter(|_| !schedule.processes.is_empty()).ok_or(Refusal::NoSchedule)?;
        let marks = mark_times(schedule, own);
        let stretches = choose_stretches(undisturbed, &marks);
        let mut places = Places::default();
        let of_jobs = index(PointType::Throughput).zip(index(PointType::Latency)).filter(|_| primary.is_automatic());
        let model = match of_jobs.and_then(|points| as_jobs(schedule, &stretches, stacks, points, &mut places)) {
            Some(model) => model,
            None => {
                places = Places::default();
                as_threads(schedule, &stretches, &marks, stacks, &mut places)?
            }
        };
        let mut replay =
            Self { points: schedule.points.clone(), places, model, unchanged: Vec::new(), error: 0.0, stretches };
        replay.unchanged = replay.play(Speedups::default());
        replay.error = replay.compare_with_recording(own, index(PointType::Latency));
        if replay.error.abs() <= FAITHFUL_WITHIN { Ok(replay) } else { Err(Refusal::Unfaithful(replay.error)) }
    }

    /// Whether threads wait for one another, so that a lock or queue that never filled could matter.
    pub fn has_links(&self) -> bool {
        matches!(&self.model, Model::Threads(windows) if windows.iter().flat_map(|it| &it.0).any(|it| it.signals > 2))
    }

    /// The threads of a process that took requests or jobs, if those had all the work that they could take.
    pub fn busy_threads(&self) -> Option<usize> {
        let Model::Jobs { pools, is_saturated: true, .. } = &self.model else { return None };
        pools.iter().map(|pool| pool.threads).max()
    }

    /// `None` unless something outside set the pace.
    pub fn load(&self) -> Option<Load> {
        let Model::Jobs { pools, is_saturated: false, .. } = &self.model else { return None };
        let seconds = self.stretches.iter().map(|it| it.end - it.start).sum::<Nanos>() as f64 / SECOND as f64;
        let capacity = |pool: &JobPool| {
            let outcome = pool.play(Speedups::default(), Rules::as_recorded(pool, Arrivals::Saturating));
            outcome.per_second(pool.threads)
        };
        let per_second = pools.iter().map(JobPool::count).sum::<usize>() as f64 / seconds;
        Some(Load { per_second, capacity_per_second: pools.iter().map(capacity).sum() })
    }

    fn play(&self, speedups: Speedups) -> Vec<Vec<f64>> {
        let points = self.points.len();
        match &self.model {
            Model::Threads(windows) => {
                let blocks: Vec<_> = windows.iter().map(|window| window.play(points, speedups)).collect();
                (0..points).map(|point| blocks.iter().map(|block| block[point]).collect()).collect()
            }
            Model::Jobs { pools, visits, is_saturated, .. } => {
                let mut times = vec![vec![0.0; REPLAY_BLOCKS]; points];
                for pool in pools {
                    let arrivals = if *is_saturated { Arrivals::AsThreadsAsk } else { Arrivals::AtRecordedTimes };
                    let outcome = pool.play(speedups, Rules::as_recorded(pool, arrivals));
                    let cycles =
                        outcome.cycles.iter().zip(0..).filter(|_| *is_saturated).map(|(it, job)| (*visits, job, *it));
                    for (point, job, time) in outcome.spans.iter().copied().chain(cycles) {
                        times[point as usize][job * REPLAY_BLOCKS / pool.count()] += time as f64;
                    }
                }
                times
            }
        }
    }

    /// The worse of throughput and latency.
    fn compare_with_recording(&self, own: u32, spans: Option<u32>) -> f64 {
        let recorded = |point: u32| match &self.model {
            Model::Threads(windows) => {
                windows.iter().map(|it| it.recorded(self.points.len())[point as usize]).sum::<f64>()
            }
            Model::Jobs { pools, spans, .. } => pools
                .iter()
                .map(JobPool::recorded)
                .map(|(cycles, latency)| if point == *spans { latency } else { cycles } as f64)
                .sum(),
        };
        let errors = [Some(own), spans].into_iter().flatten().filter_map(|point| {
            let replayed: f64 = self.unchanged[point as usize].iter().sum();
            (replayed > 0.0).then(|| 100.0 * (replayed / recorded(point).max(1.0) - 1.0))
        });
        errors.max_by(|one, other| one.abs().total_cmp(&other.abs())).unwrap_or(100.0)
    }
}

impl Replayed for Replay {
    fn places(&self) -> &[Place] {
        &self.places.0
    }

    fn predict(&self, percents: &[u8]) -> Vec<(Point, Prediction)> {
        let speedups = Speedups { places: &self.places.0, percents };
        let changed = (!speedups.are_none()).then(|| self.play(speedups));
        let times = self.unchanged.iter().zip(changed.as_ref().unwrap_or(&self.unchanged));
        let predict = |(point, (before, after)): (&Point, (&Vec<_>, &Vec<_>))| {
            Some((point.clone(), Prediction::of_blocks(before, after, self.error)?))
        };
        self.points.iter().zip(times).filter_map(predict).collect()
    }
}

/// `None` with too few jobs, or where they wait so much for one another that their order matters.
fn as_jobs(
    schedule: &Schedule,
    stretches: &[Range<Nanos>],
    stacks: &Stacks,
    (visits, spans): (u32, u32),
    places: &mut Places,
) -> Option<Model> {
    let mut pools = Vec::new();
    for process in &schedule.processes {
        let mut pool = JobPool::default();
        stretches.iter().for_each(|stretch| {
            pool.add(Script::of(process, stretch.clone(), stacks, places), spans, |steps, _| steps.to_vec())
        });
        pools.extend((pool.count() >= 2 * pool.threads.max(1)).then_some(pool));
    }
    let sum = |figure: fn(&JobPool) -> Nanos| pools.iter().map(figure).sum::<Nanos>() as f64;
    let (cycles, in_jobs) = (sum(|pool| pool.recorded().0), sum(|pool| pool.recorded().1));
    let lanes = pools.iter().map(|pool| pool.threads).sum::<usize>() as f64;
    let available = lanes * stretches.iter().map(|it| it.end - it.start).sum::<Nanos>() as f64;
    let at_work = cycles - sum(|pool| pool.time_idle);
    let is_saturated = at_work >= SATURATED_FROM * cycles && cycles >= 0.5 * available;
    let is_fit = sum(|pool| pool.count() as Nanos) >= FEWEST_JOBS as f64
        && sum(|pool| pool.time_blocked) <= MOST_BLOCKED * in_jobs;
    is_fit.then_some(Model::Jobs { pools, visits, spans, is_saturated })
}

fn as_threads(
    schedule: &Schedule,
    stretches: &[Range<Nanos>],
    marks: &[Nanos],
    stacks: &Stacks,
    places: &mut Places,
) -> Result<Model, Refusal> {
    let within = |it: &Range<Nanos>| {
        &marks[marks.partition_point(|at| *at < it.start)..marks.partition_point(|at| *at <= it.end)]
    };
    let visits: usize = stretches.iter().map(|it| within(it).len() - 1).sum();
    let each = (visits / REPLAY_BLOCKS).max(FEWEST_IN_BLOCK);
    let mut windows = Vec::new();
    for own in stretches.iter().map(within) {
        let count = ((own.len() - 1) / each).max(1);
        for bounds in (0..count).map(|block| [block, block + 1].map(|edge| own[edge * (own.len() - 1) / count])) {
            windows.push(Window(
                schedule.processes.iter().map(|it| Script::of(it, bounds[0]..bounds[1], stacks, places)).collect(),
            ));
        }
    }
    let foreign_wakes: usize = windows.iter().flat_map(|window| &window.0).map(|script| script.foreign_wakes).sum();
    match () {
        () if windows.len() < FEWEST_FOR_VERDICT => Err(Refusal::TooShort),
        () if 4 * foreign_wakes > visits => Err(Refusal::AcrossProcesses),
        () => Ok(Model::Threads(windows)),
    }
}
