//! The thread that ticks: it weighs running time, asks the VM for samples, and notices the end.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::causal::board::Status;
use corkscrews_core::causal::tuning::SHORTEST_SAMPLE_PERIOD;

use super::rendezvous::Rendezvous;
use super::worker::{Stop, Worker};
use super::{ENGINE, job, lifecycle};
use crate::{os, vm};

/// While no thread seems to run, one may be running unannounced. Ask now and then all the same.
const IDLE_TICKS_PER_REQUEST: i64 = 10;

pub fn start(rendezvous: Rendezvous, coordinator: u32) -> io::Result<Worker> {
    let worker = Worker::start("corkscrews-tick", move |stop| {
        os::wake_punctually();
        tick_until(&stop, || is_over(&rendezvous, coordinator));
        ENGINE.counters.monitor_running.store(false, Relaxed);
        ENGINE.counters.monitor_stops.add(1);
    });
    ENGINE.counters.monitor_starts.add(worker.is_ok().into());
    ENGINE.counters.monitor_running.store(worker.is_ok(), Relaxed);
    worker
}

fn tick_until(stop: &Stop, is_over: impl Fn() -> bool) {
    let mut random = fastrand::Rng::with_seed(os::now() as u64);
    let mut last = os::now();
    loop {
        let period = ENGINE.sample_period.get().max(SHORTEST_SAMPLE_PERIOD);
        // An uneven period cannot fall into step with the program's own.
        if stop.after(period + random.i64(-period / 4..=period / 4) - (os::now() - last)) {
            return;
        }
        if is_over() {
            return lifecycle::end_soon();
        }
        let now = os::now();
        let ticks = ENGINE.counters.monitor_ticks.add(1);
        // Publishes the growth of the delay to other processes.
        ENGINE.ledger().delay(now);
        let is_working = ENGINE.activity.tick(now, now - last, period);
        if is_working || (ENGINE.activity.is_idle() && ticks % IDLE_TICKS_PER_REQUEST == 0) {
            job::request_sample();
        }
        last = now;
    }
}

fn is_over(rendezvous: &Rendezvous, coordinator: u32) -> bool {
    let board = ENGINE.board;
    if board.coordinator_is_silent(os::now()) {
        board.experiment.clear();
        if !os::is_alive(coordinator) {
            board.advance_to(Status::Ended);
            rendezvous.remove();
        }
    }
    if vm::take_panic() {
        board.advance_to(Status::Ended);
    }
    board.status() == Status::Ended
}
