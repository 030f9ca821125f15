//! The thread that ticks: it weighs running time, asks the VM for samples, and notices the end.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::tuning::SHORTEST_SAMPLE_PERIOD;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::{MILLISECOND, Nanos};

use super::worker::{Stop, Worker};
use super::{ENGINE, job, lifecycle};
use crate::{os, vm};

/// While no thread seems to run, one may be running unannounced. Ask now and then all the same.
const IDLE_TICKS_PER_REQUEST: i64 = 10;
const CHORE_INTERVAL: Nanos = 10 * MILLISECOND;

/// Unless it `takes_samples`, it only has the job run now and then.
pub fn start(coordinator: u32, takes_samples: bool) -> io::Result<Worker> {
    let counts = i64::from(takes_samples);
    let worker = Worker::start("corkscrews-tick", move |stop| {
        os::wake_punctually();
        if takes_samples {
            tick_until(&stop, coordinator);
        }
        ENGINE.counters.monitor_running.store(false, Relaxed);
        ENGINE.counters.monitor_stops.add(counts);
        // This goes on until the process has detached, since a trigger reaches only the last thread to run.
        while !stop.after(CHORE_INTERVAL) {
            end_if_over(coordinator);
            job::trigger();
        }
    })?;
    ENGINE.counters.monitor_starts.add(counts);
    ENGINE.counters.monitor_running.store(takes_samples, Relaxed);
    Ok(worker)
}

fn tick_until(stop: &Stop, coordinator: u32) {
    let mut random = fastrand::Rng::with_seed(os::now() as u64);
    let mut last = os::now();
    loop {
        let period = ENGINE.sample_period.get().max(SHORTEST_SAMPLE_PERIOD);
        // An uneven period cannot fall into step with the program's own.
        if stop.after(period + random.i64(-period / 4..=period / 4) - (os::now() - last)) || end_if_over(coordinator) {
            return;
        }
        last = os::now();
        let ticks = ENGINE.counters.monitor_ticks.add(1);
        // Publishes the growth of the delay to other processes.
        ENGINE.ledger().delay(last);
        if ENGINE.activity.tick(last, period) || (ENGINE.activity.is_idle() && ticks % IDLE_TICKS_PER_REQUEST == 0) {
            job::request_sample();
        }
    }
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
        lifecycle::end_soon();
    }
    is_over
}
