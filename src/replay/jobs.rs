//! Each recorded request or job is a list of steps, and threads take them from a pool.

use super::machine::{Background, Machine, Steps};
use super::places::Speedups;
use super::resources::most_at_once;
use super::script::{Gaps, Places, Script, Step};
use crate::model::tuning::FEWEST_ARRIVALS;
use crate::stats::{MISS, Spread, student_t};
use crate::{Nanos, SECOND};

struct Job {
    /// From the end of its thread's job before.
    steps: Vec<Step>,
    /// Its first step after the last wait for work.
    start: usize,
    arrival: Nanos,
    ended: Nanos,
    /// As recorded: with the time since the job before, and without.
    cycle: Nanos,
    span: Nanos,
}

/// The jobs of one process.
#[derive(Default)]
pub struct JobPool {
    jobs: Vec<Job>,
    /// The threads that take no job, from the longest stretch, each with its rest at the end.
    others: Vec<(Vec<Step>, Nanos)>,
    longest_stretch: Nanos,
    length: Nanos,
    spans: u32,
    pub gaps: Gaps,
    /// The most jobs that were in hand at once, or the threads that took them if those are fewer.
    pub threads: usize,
    /// Inside jobs, as recorded.
    pub time_blocked: Nanos,
    /// Waits between jobs, as recorded. To fetch the next job, and to queue for the GVL meanwhile, is work.
    pub time_idle: Nanos,
}

/// How the jobs come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arrivals {
    /// Each thread waits between jobs as it did.
    AsThreadsAsk,
    AtRecordedTimes,
    /// The next is always there.
    Saturating,
    /// Every `turn`th of a Poisson stream whose mean gap is `gap`.
    Random {
        gap: f64,
        turn: usize,
    },
}

#[derive(Default)]
pub struct Outcome {
    /// For each job in order: from when its thread was free, or from its arrival, to its end.
    pub cycles: Vec<Nanos>,
    /// The point, job and length of each span.
    pub spans: Vec<(u32, usize, Nanos)>,
    pub gvl_held: Nanos,
    pub length: Nanos,
}

impl Outcome {
    /// With that many threads never idle, by Little's law.
    pub fn per_second(&self, threads: usize) -> f64 {
        (threads * self.cycles.len()) as f64 * SECOND as f64 / self.cycles.iter().sum::<Nanos>().max(1) as f64
    }

    /// Half the width of the mean cycle's 95% interval, as a share of that mean.
    pub fn relative_margin(&self) -> f64 {
        let cycles = Spread::of(&self.cycles.iter().map(|it| *it as f64).collect::<Vec<_>>());
        student_t(cycles.count.saturating_sub(1), MISS) * cycles.standard_error / cycles.mean.max(1.0)
    }
}

#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub threads: usize,
    pub arrivals: Arrivals,
    /// What a switch between threads adds to the turn after it.
    pub switch_cost: Nanos,
    pub capacities: &'a [Option<usize>],
}

impl Rules<'_> {
    pub fn as_recorded(pool: &JobPool, arrivals: Arrivals) -> Self {
        Self { threads: pool.threads, arrivals, switch_cost: 0, capacities: &[] }
    }
}

struct Workers<'a> {
    pool: &'a JobPool,
    arrivals: Arrivals,
    taken: usize,
    random: fastrand::Rng,
    last_arrival: Nanos,
    /// For each thread, its job if that is measured, and since when.
    in_hand: Vec<Option<(usize, Nanos)>>,
    others: Vec<Background>,
    span_starts: Vec<Option<Nanos>>,
    unfinished: usize,
    outcome: Outcome,
}

impl<'a> Steps<'a> for Workers<'a> {
    fn next(&mut self, actor: usize, now: Nanos) -> Option<(&'a [Step], Nanos)> {
        let (JobPool { jobs, others, .. }, threads) = (self.pool, self.in_hand.len());
        if let Some(other) = actor.checked_sub(threads) {
            return self.others[other].next_round(now).map(|at| (&others[other].0[..], at));
        }
        if let Some((job, since)) = self.in_hand[actor].take() {
            self.outcome.cycles[job] = now - since;
            self.unfinished -= 1;
        }
        let (number, job) = (self.taken, &jobs[self.taken % jobs.len()]);
        self.taken += 1;
        let (steps, at) = match self.arrivals {
            Arrivals::AsThreadsAsk => (&job.steps[..], now),
            Arrivals::Saturating => (&job.steps[job.start..], now),
            Arrivals::AtRecordedTimes => (&job.steps[job.start..], (number < jobs.len()).then_some(job.arrival)?),
            Arrivals::Random { gap, turn } => {
                let gaps: f64 = (0..turn).map(|_| -(1.0 - self.random.f64()).ln()).sum();
                self.last_arrival = self.last_arrival.saturating_add((gap * gaps) as Nanos);
                (&job.steps[job.start..], self.last_arrival)
            }
        };
        // Jobs past the last are the first again, so that the load holds until all are measured.
        let measured = self.outcome.cycles.len();
        self.in_hand[actor] = (number < measured).then_some((number, at));
        (number < 4 * (measured + threads)).then_some((steps, at))
    }

    fn mark(&mut self, actor: usize, step: &Step, now: Nanos) {
        let Some((job, _)) = self.in_hand.get(actor).copied().flatten() else { return };
        match *step {
            Step::BeginSpan(span) => self.span_starts[span as usize] = Some(now),
            Step::EndSpan { span, point, .. } => {
                self.outcome.spans.extend(self.span_starts[span as usize].map(|began| (point, job, now - began)));
            }
            _ => {}
        }
    }

    fn is_over(&self) -> bool {
        self.unfinished == 0
    }
}

impl JobPool {
    /// Adds the spans of `point` in one stretch. `adapt` gets each job's steps, and when those ended.
    pub fn add(&mut self, script: Script, point: u32, mut adapt: impl FnMut(&[Step], &[Nanos]) -> Vec<Step>) {
        let (first, mut workers, mut others) = (self.jobs.len(), 0, Vec::new());
        for mut actor in script.actors {
            for step in &mut actor.steps {
                if let Step::BeginSpan(span) | Step::EndSpan { span, .. } = step {
                    *span += self.spans;
                }
            }
            let before = self.jobs.len();
            self.cut_jobs(&actor.steps, &actor.times, point, &mut adapt);
            workers += usize::from(self.jobs.len() > before);
            // A thread with no whole job may have been in one throughout.
            if !actor.steps.iter().any(|step| matches!(step, Step::Visit { .. } | Step::EndSpan { .. } | Step::Query)) {
                others.push((actor.steps, script.length - actor.times.last().copied().unwrap_or(0)));
            }
        }
        self.jobs[first..].sort_by_key(|job| job.arrival);
        let mut changes: Vec<_> =
            self.jobs[first..].iter().flat_map(|job| [(job.ended - job.cycle, 1), (job.ended, -1)]).collect();
        self.threads = self.threads.max(workers.min(most_at_once(&mut changes)));
        if script.length > self.longest_stretch {
            (self.others, self.longest_stretch, self.gaps) = (others, script.length, script.gaps);
        }
        (self.length, self.spans) = (self.length + script.length, self.spans + script.spans);
    }

    pub fn count(&self) -> usize {
        self.jobs.len()
    }

    /// As recorded: the sum of the jobs' cycles, and of their spans.
    pub fn recorded(&self) -> (Nanos, Nanos) {
        self.jobs.iter().fold((0, 0), |(cycles, spans), job| (cycles + job.cycle, spans + job.span))
    }

    pub fn play(&self, speedups: Speedups, rules: Rules) -> Outcome {
        let Rules { threads, arrivals, switch_cost, capacities } = rules;
        let is_random = matches!(arrivals, Arrivals::Random { .. });
        let measured = self.jobs.len().max(if is_random { FEWEST_ARRIVALS } else { 0 });
        let mut workers = Workers {
            pool: self,
            arrivals,
            taken: 0,
            random: fastrand::Rng::with_seed(1),
            last_arrival: 0,
            in_hand: vec![None; threads],
            others: self.others.iter().map(|(_, rest)| Background::new(*rest)).collect(),
            span_starts: vec![None; self.spans as usize],
            unfinished: measured,
            outcome: Outcome { cycles: vec![0; measured], ..Outcome::default() },
        };
        let recorded_switch_cost = (switch_cost as f64 * self.gaps.switch_share) as Nanos;
        let machine = Machine { gaps: self.gaps, speedups, signals: 0, switch_cost, recorded_switch_cost, capacities };
        let (gvl_held, length) = machine.play(threads + self.others.len(), &mut workers);
        Outcome { gvl_held, length, ..workers.outcome }
    }

    fn cut_jobs(
        &mut self,
        steps: &[Step],
        times: &[Nanos],
        own: u32,
        adapt: &mut impl FnMut(&[Step], &[Nanos]) -> Vec<Step>,
    ) {
        let mut from = None;
        for (end, step) in steps.iter().enumerate() {
            let Step::EndSpan { span, point, length } = *step else { continue };
            let begin = (point == own)
                .then(|| steps[from.unwrap_or(0)..end].iter().rposition(|it| *it == Step::BeginSpan(span)));
            let Some(begin) = begin.flatten().map(|begin| begin + from.unwrap_or(0)) else { continue };
            // A route's span begins at the same moment.
            let is_wait = |step: &Step| matches!(step, Step::Wait { .. } | Step::Await { .. });
            let earliest = from.unwrap_or(0);
            let start = steps[earliest..begin].iter().rposition(is_wait).map_or(earliest, |wait| earliest + wait + 1);
            // Before a thread's first whole job comes the end of one that is not.
            let first = from.unwrap_or_else(|| {
                start
                    + steps[start..begin].iter().rposition(|it| matches!(it, Step::Visit { .. })).map_or(0, |it| it + 1)
            });
            let (start, mut own_steps) = (start.max(first), steps[first..start.max(first)].to_vec());
            for step in &mut own_steps {
                if let Step::Wait { length, .. } | Step::Await { length, .. } = step {
                    self.time_idle += *length;
                }
                if let Step::Wait { place, since_send, .. } = step {
                    (*place, *since_send) = (Places::NOWHERE, None);
                }
            }
            let own_times: Vec<_> = times[start..=end].iter().map(|at| self.length + at).collect();
            own_steps.extend(adapt(&steps[start..=end], &own_times));
            let blocked = |step: &Step| if let Step::Await { length, .. } = step { *length } else { 0 };
            self.time_blocked += steps[begin..end].iter().map(blocked).sum::<Nanos>();
            let at = |step: usize| step.checked_sub(1).map_or(0, |before| times[before]);
            let (arrival, ended) = (self.length + at(start), self.length + times[end]);
            self.jobs.push(Job {
                steps: own_steps,
                start: start - first,
                arrival,
                ended,
                cycle: times[end] - at(first),
                span: length,
            });
            from = Some(end + 1);
        }
    }
}
