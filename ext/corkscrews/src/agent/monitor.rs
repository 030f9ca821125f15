//! The profiler's thread in the program. It copies the running thread's stack at each tick, drives
//! the recorder, asks for a job when that needs the GVL, and notices the end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::model::tuning::SHORTEST_SAMPLE_PERIOD;
use corkscrews_core::recorder::{Batch, Record, Slot};
use corkscrews_core::runtime::backoff::Backoff;
use corkscrews_core::runtime::budget::Budget;
use corkscrews_core::runtime::jobs::{JobTimer, Needs};
use corkscrews_core::runtime::loops::LoopJobs;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::unsampled::Unsampled;
use corkscrews_core::{MILLISECOND, Nanos};

use super::globals::{ENGINE, PROCESS};
use super::phase::Transition;
use super::pipeline::Pipeline;
use crate::os::{self, Stop, Worker, system};
use crate::vm::{self, Copier, Layout, Onlooker, Top};

/// The recorder's code and tables go cold between its turns, so those are few.
const ADVANCE_INTERVAL: Nanos = 12 * MILLISECOND;
const CHORE_INTERVAL: Nanos = 100 * MILLISECOND;
const URGENT_CHORE_INTERVAL: Nanos = 10 * MILLISECOND;
/// With no thread running for this long, the ticks stop until one runs.
const IDLE_BEFORE_SLEEP: Nanos = 30 * MILLISECOND;

/// With no `pipeline`, it only has the job run now and then.
pub fn start(request: &AttachRequest, pipeline: Option<Arc<Pipeline>>) -> io::Result<Worker> {
    let (request, takes_samples) = (request.clone(), request.settings.kind.takes_samples());
    let worker = Worker::start("corkscrews-tick", move |stop| {
        let onlooker = Layout::get().and_then(Onlooker::new);
        let mut chores = Chores { pipeline, onlooker, coordinator: request.coordinator_pid, next_look: 0 };
        if let Some(pipeline) = chores.pipeline.clone().filter(|_| takes_samples) {
            system().wake_punctually(request.harmless_filters);
            Ticker::new(&request, pipeline, onlooker).tick_until(&stop, &mut chores);
        }
        ENGINE.counters.monitor_running.store(false, Relaxed);
        ENGINE.counters.monitor_stops.add(takes_samples.into());
        // This goes on until the process has detached, since a trigger reaches only the last thread to run.
        let is_warm = || ENGINE.shared.status() != Status::WarmingUp;
        while !stop.after(if is_warm() { CHORE_INTERVAL / 2 } else { URGENT_CHORE_INTERVAL }) {
            chores.run();
            PROCESS.job.trigger();
        }
    })?;
    ENGINE.counters.monitor_starts.add(takes_samples.into());
    ENGINE.counters.monitor_running.store(takes_samples, Relaxed);
    Ok(worker)
}

struct Chores {
    pipeline: Option<Arc<Pipeline>>,
    onlooker: Option<Onlooker>,
    coordinator: u32,
    /// At the program's sockets.
    next_look: Nanos,
}

impl Chores {
    /// True once the recording is over.
    fn run(&mut self) -> bool {
        let (shared, now) = (ENGINE.shared, os::now());
        self.pipeline.iter().for_each(|pipeline| pipeline.advance(self.onlooker));
        if shared.wants_ports.get() != 0 && now >= self.next_look {
            self.next_look = now + CHORE_INTERVAL;
            os::listening_ports().into_iter().for_each(|port| shared.note_listening(port));
        }
        if shared.coordinator_is_silent(now) {
            shared.experiment.clear();
            if !os::is_alive(self.coordinator) {
                shared.advance_to(Status::Ended);
            }
        }
        if vm::take_panic() {
            shared.advance_to(Status::Ended);
        }
        let is_over = shared.status() == Status::Ended;
        if is_over {
            PROCESS.phase.apply(Transition::End);
            PROCESS.job.trigger();
        }
        is_over
    }
}

struct Ticker {
    pipeline: Arc<Pipeline>,
    kind: Kind,
    batch: Batch,
    /// Without one, each tick asks for a job, in which the thread captures its own stack.
    copier: Option<Copier>,
    /// When the turn of the last tick began, and its thread's CPU clock at that tick.
    last_turn: (Nanos, Option<Nanos>),
    has_fine_cpu_clock: bool,
    loop_jobs: LoopJobs,
    backoff: Backoff,
    /// With the monitor's CPU time at the last look.
    budget: Option<(Budget, Nanos)>,
}

impl Ticker {
    fn new(
        AttachRequest { settings, .. }: &AttachRequest,
        pipeline: Arc<Pipeline>,
        onlooker: Option<Onlooker>,
    ) -> Self {
        Self {
            pipeline,
            kind: settings.kind,
            batch: Batch::default(),
            copier: onlooker.map(Copier::new),
            last_turn: (0, None),
            has_fine_cpu_clock: !os::is_thread_cpu_coarse(),
            loop_jobs: LoopJobs::default(),
            backoff: Backoff::new(settings.sample_period, settings.kind == Kind::Causal),
            budget: settings.periods.map(|it| (Budget::new(it.budget, settings.sample_period, os::now()), 0)),
        }
    }

    fn tick_until(mut self, stop: &Stop, chores: &mut Chores) {
        let mut random = fastrand::Rng::with_seed(os::now() as u64);
        let [mut due, mut last, mut last_busy, mut last_advance] = [os::now(); 4];
        let mut jobs = JobTimer::new(self.kind == Kind::Causal, last);
        loop {
            let period = ENGINE.sample_period.get().max(SHORTEST_SAMPLE_PERIOD);
            if last - last_busy > IDLE_BEFORE_SLEEP && !ENGINE.ledger().has_target_waiters() {
                if sleep_while_idle(stop, chores) {
                    return;
                }
                // As if the ticks had gone on, so that a short burst is as likely to get one as ever.
                (last_busy, last) = (os::now(), os::now() - random.i64(0..period));
                ENGINE.activity.restart_ticks(last);
                due = last;
            }
            // An uneven period cannot fall into step with the program's own. A tick that was a little late does not
            // put off the next, or there would be too few.
            due = due.clamp(last - period / 4, last) + period + random.i64(-period / 4..=period / 4);
            if stop.after_all_of(due - os::now()) {
                return;
            }
            last = os::now();
            ENGINE.counters.monitor_ticks.add(1);
            let ledger = ENGINE.ledger();
            // Publishes the growth of the delay to other processes.
            ledger.delay(last);
            // An experiment credits each tick, and has debts paid, at once.
            let tick = ENGINE.activity.tick(last, period);
            let is_urgent = tick.is_some_and(|(weight, turn)| !self.sample(last, weight, turn, ledger.is_active()));
            if !ENGINE.activity.is_idle() {
                last_busy = last;
            }
            let needs = Needs {
                is_urgent,
                has_questions: self.pipeline.has_questions.load(Relaxed),
                chores_at: self.pipeline.chores_at.get(),
                unsplit: tick.map_or(0, |(_, turn)| last - turn),
            };
            let has_asked = jobs.asks(last, needs);
            if has_asked {
                PROCESS.request_job();
            }
            // A job that was just asked for may want the recorder, so this rather waits for the next tick.
            if last - last_advance >= ADVANCE_INTERVAL * if has_asked { 2 } else { 1 } {
                last_advance = last;
                self.keep_to_budget(last);
                if chores.run() {
                    return;
                }
            } else if !has_asked {
                self.pipeline.take_in(chores.onlooker);
            }
        }
    }

    /// False if it needs the job at once.
    fn sample(&mut self, at: Nanos, weight: Nanos, turn: Nanos, is_experiment: bool) -> bool {
        let (running, activity) = (&PROCESS.running, &ENGINE.activity);
        let (label, clock) = (running.label(), running.clock());
        if self.kind == Kind::Causal && running.is_in_unit.load(Relaxed) {
            ENGINE.shared.work.add(weight);
        }
        let is_collecting = || activity.collecting_since.get() != 0;
        let copier = self.copier.as_mut().filter(|_| !is_collecting());
        let Some((top, copying)) =
            copier.and_then(|it| it.copy(&running.thread, Slot::of_monitor(label.thread), &mut self.batch))
        else {
            let is_collecting = is_collecting();
            (if is_collecting { &activity.collecting } else { &activity.running }).add(weight);
            return is_collecting && !is_experiment;
        };
        // A call that blocks with the GVL held shows from its second tick on.
        let (cost, reading) =
            (os::now() - at, self.has_fine_cpu_clock.then(|| system().read_cpu_clock(clock)).flatten());
        let (last_turn, last_reading) = std::mem::replace(&mut self.last_turn, (turn, reading));
        let used = reading.zip(last_reading).filter(|_| last_turn == turn).map(|(now, before)| now - before);
        let cpu_with_gvl = used.map_or(weight, |used| used.clamp(0, weight));
        let time = Unsampled { running: weight, cpu_with_gvl, ..Unsampled::default() };
        self.batch.records.push(match top {
            Top::Known => Record::Time { label, time, at, is_uncredited: false },
            Top::InLoop(_) => Record::LoopTick { label, time, at },
        });
        if let Some(period) = self
            .budget
            .is_none()
            .then(|| self.backoff.observe(cost, self.pipeline.paths.get() as u32, &mut self.batch.events))
            .flatten()
        {
            ENGINE.set_rate(period, self.kind);
        }
        self.pipeline.add(&mut self.batch);
        drop(copying);
        let found = PROCESS.loop_body.get() as u64;
        let asks_for_line = matches!(top, Top::InLoop(frame) if is_experiment || self.loop_jobs.asks(at, frame.counter, frame.body, found));
        if asks_for_line {
            PROCESS.loop_body.set(0);
            PROCESS.loop_tick_at.set(os::now());
        }
        !asks_for_line && !is_experiment
    }

    fn keep_to_budget(&mut self, now: Nanos) {
        if let Some((budget, last_cpu)) = &mut self.budget {
            let cpu = os::thread_cpu();
            let spent = cpu - std::mem::replace(last_cpu, cpu) + self.pipeline.job_time.take();
            budget.spend(spent, now).into_iter().for_each(|period| ENGINE.set_rate(period, self.kind));
        }
    }
}

/// True if the monitor should end. The thread that next takes the GVL wakes it.
fn sleep_while_idle(stop: &Stop, chores: &mut Chores) -> bool {
    PROCESS.is_monitor_asleep.store(true, Relaxed);
    // A thread that has just missed that shows by the end of this, which spares every turn a fence.
    os::nap();
    while ENGINE.activity.is_idle() && PROCESS.is_monitor_asleep.load(Relaxed) {
        // A thread may be running unannounced.
        PROCESS.job.trigger();
        if chores.run() || stop.after(CHORE_INTERVAL) {
            return true;
        }
    }
    PROCESS.is_monitor_asleep.store(false, Relaxed);
    false
}
