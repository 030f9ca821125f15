//! The thread that ticks: it copies the running thread's stack, asks for a job now and then to
//! take the copies in, and notices the end.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::sync::{Arc, Mutex};

use corkscrews_core::model::tuning::SHORTEST_SAMPLE_PERIOD;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::{MILLISECOND, Nanos, Tally};

use super::context::Label;
use super::globals::{ENGINE, PROCESS};
use super::phase::Change;
use crate::os::{self, Stop, Worker};
use crate::vm::{self, Copier, Copies, Layout};

/// Under YJIT a job costs the program some 20 µs, so copies wait this long for one.
const BATCH_INTERVAL: Nanos = 25 * MILLISECOND;
/// With no thread running for this long, the ticks stop until one runs.
const IDLE_BEFORE_SLEEP: Nanos = 30 * MILLISECOND;
const CHORE_INTERVAL: Nanos = 100 * MILLISECOND;
const URGENT_CHORE_INTERVAL: Nanos = 10 * MILLISECOND;
/// One C call can run for ever with no job. Past this many copies, its time joins the last.
const MOST_WAITING: usize = 4096;

#[derive(Clone, Copy)]
pub struct Tick {
    pub label: Label,
    pub at: Nanos,
    pub weight: Nanos,
    pub cpu: Nanos,
    /// What the copy took.
    pub cost: Nanos,
    /// It is in a loop of JIT code, which keeps no counter. The job that it asks for can tell the line.
    pub lacks_line: bool,
}

/// The program's threads only ever try this lock, so they never wait for the monitor or its ghost.
#[derive(Clone, Default)]
pub struct Ticks {
    waiting: Arc<Mutex<Copies<Tick>>>,
    /// Since it was last taken.
    pub monitor_cpu: Arc<Tally>,
}

impl Ticks {
    /// `empty` gets the waiting copies, unless the monitor is adding one.
    pub fn swap(&self, empty: &mut Copies<Tick>) {
        if let Ok(mut waiting) = self.waiting.try_lock() {
            std::mem::swap(&mut *waiting, empty);
        }
    }

    /// In a forked child, where the monitor may have been halfway through a change.
    pub fn abandon(self) {
        if self.waiting.try_lock().is_err() {
            std::mem::forget(self);
        }
    }
}

/// With no `ticks`, it only has the job run now and then.
pub fn start(coordinator: u32, ticks: Option<Ticks>) -> io::Result<Worker> {
    let takes_samples = ticks.is_some();
    let worker = Worker::start("corkscrews-tick", move |stop| {
        if let Some(ticks) = ticks {
            os::wake_punctually();
            let copier = Layout::get().and_then(Copier::new);
            Monitor { ticks, copier, last_turn: (0, 0) }.tick_until(&stop, coordinator);
        }
        ENGINE.counters.monitor_running.store(false, Relaxed);
        ENGINE.counters.monitor_stops.add(takes_samples.into());
        // This goes on until the process has detached, since a trigger reaches only the last thread to run.
        while !stop.after(if ENGINE.shared.status() == Status::WarmingUp {
            URGENT_CHORE_INTERVAL
        } else {
            CHORE_INTERVAL / 2
        }) {
            end_if_over(coordinator);
            PROCESS.job.trigger();
        }
    })?;
    ENGINE.counters.monitor_starts.add(takes_samples.into());
    ENGINE.counters.monitor_running.store(takes_samples, Relaxed);
    Ok(worker)
}

struct Monitor {
    ticks: Ticks,
    /// Without one, each tick asks for a job, in which the thread captures its own stack.
    copier: Option<Copier>,
    /// When the turn of the last tick began, and its thread's CPU clock at that tick.
    last_turn: (Nanos, Nanos),
}

impl Monitor {
    fn tick_until(mut self, stop: &Stop, coordinator: u32) {
        let mut random = fastrand::Rng::with_seed(os::now() as u64);
        let [mut last, mut last_busy, mut last_job] = [os::now(); 3];
        let (mut cpu, mut cpu_read_at) = (0, last);
        loop {
            let period = ENGINE.sample_period.get().max(SHORTEST_SAMPLE_PERIOD);
            if last - last_busy > IDLE_BEFORE_SLEEP && !ENGINE.ledger().has_target_waiters() {
                if sleep_while_idle(stop, coordinator) {
                    return;
                }
                // As if the ticks had gone on, so that a short burst is as likely to get one as ever.
                (last_busy, last) = (os::now(), os::now() - random.i64(0..period));
                ENGINE.activity.restart_ticks(last);
            }
            // An uneven period cannot fall into step with the program's own.
            let pause = period + random.i64(-period / 4..=period / 4) - (os::now() - last);
            if stop.after(pause) || end_if_over(coordinator) {
                return;
            }
            last = os::now();
            ENGINE.counters.monitor_ticks.add(1);
            let ledger = ENGINE.ledger();
            // Publishes the growth of the delay to other processes.
            ledger.delay(last);
            let tick = ENGINE.activity.tick(last, period);
            // An experiment credits each tick, and has debts paid, at once.
            let is_urgent = tick.is_some_and(|(weight, turn)| !self.sample(last, weight, turn) || ledger.is_active());
            if !ENGINE.activity.is_idle() {
                last_busy = last;
            }
            if last - cpu_read_at >= CHORE_INTERVAL {
                let before = std::mem::replace(&mut cpu, os::thread_cpu());
                self.ticks.monitor_cpu.add(cpu - before);
                cpu_read_at = last;
            }
            if is_urgent || last - last_job >= BATCH_INTERVAL {
                last_job = last;
                PROCESS.request_job();
            }
        }
    }

    /// False if it needs the job at once.
    fn sample(&mut self, at: Nanos, weight: Nanos, turn: Nanos) -> bool {
        let (running, activity) = (&PROCESS.running, &ENGINE.activity);
        let (label, clock) = (running.label(), running.clock());
        if running.is_in_unit.load(Relaxed) && PROCESS.is_causal() {
            ENGINE.shared.work.add(weight);
        }
        let is_collecting = || activity.collecting_since.get() != 0;
        let Some(copier) =
            self.copier.as_mut().filter(|_| !is_collecting()).and_then(|it| it.copy(&running.holder).then_some(it))
        else {
            let is_collecting = is_collecting();
            (if is_collecting { &activity.collecting } else { &activity.running }).add(weight);
            return is_collecting;
        };
        // A call that blocks with the GVL held shows from its second tick on.
        let (cost, reading) = (os::now() - at, clock.read());
        let (last_turn, last_reading) = std::mem::replace(&mut self.last_turn, (turn, reading));
        let cpu = if last_turn == turn { (reading - last_reading).clamp(0, weight) } else { weight };
        let lacks_line = copier.is_still_in_jit_code();
        let Ok(mut waiting) = self.ticks.waiting.lock() else { return true };
        let (count, is_as_before) = (waiting.count(), copier.is_as_saved());
        match waiting.last_mut() {
            Some(last) if count >= MOST_WAITING || (count > 64 && is_as_before && last.label == label) => {
                (last.at, last.weight, last.cpu) = (at, last.weight + weight, last.cpu + cpu);
            }
            _ => copier.save(&mut waiting, Tick { label, at, weight, cpu, cost, lacks_line }),
        }
        !lacks_line
    }
}

/// True if the monitor should end. The thread that next takes the GVL wakes it.
fn sleep_while_idle(stop: &Stop, coordinator: u32) -> bool {
    PROCESS.is_monitor_asleep.store(true, Relaxed);
    fence(SeqCst);
    while ENGINE.activity.is_idle() && PROCESS.is_monitor_asleep.load(Relaxed) {
        // A thread may be running unannounced.
        PROCESS.job.trigger();
        if stop.after(CHORE_INTERVAL) || end_if_over(coordinator) {
            return true;
        }
    }
    PROCESS.is_monitor_asleep.store(false, Relaxed);
    false
}

fn end_if_over(coordinator: u32) -> bool {
    let shared = ENGINE.shared;
    if shared.coordinator_is_silent(os::now()) {
        shared.experiment.clear();
        if !os::is_alive(coordinator) {
            shared.advance_to(Status::Ended);
        }
    }
    if vm::take_panic() {
        shared.advance_to(Status::Ended);
    }
    let is_over = shared.status() == Status::Ended;
    if is_over {
        PROCESS.phase.apply(Change::End);
        PROCESS.job.trigger();
    }
    is_over
}
