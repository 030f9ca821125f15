//! Thread and GC events, booked in the ledger and the threads' activity.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::causal::experiment::TargetKind;
use corkscrews_core::causal::ledger::Ledger;
use corkscrews_core::sample::activity::Phase;

use super::threads::{self, CONTEXTS, Context, is_recording};
use super::{ENGINE, job, lifecycle};
use crate::os;
use crate::vm::{Gvl, Observer, Safepoint, Thread, ThreadSlot};

pub struct Events;

impl Observer for Events {
    type State = Context;

    fn slot() -> &'static ThreadSlot<Context> {
        &CONTEXTS
    }

    fn thread_created() {
        ENGINE.counters.threads_started.add(is_recording().into());
    }

    fn thread_began(at: Safepoint) {
        if is_recording() {
            // A thread that cannot be followed, being frozen, runs unprofiled.
            let _ = threads::follow(at, Thread::current(&at.gvl()), Phase::Running);
        }
    }

    fn thread_ended(_: Gvl, context: &Context) {
        context.ending.store(true, Relaxed);
    }

    fn thread_exited() {
        ENGINE.counters.threads_exited.add(is_recording().into());
    }

    fn suspended(gvl: Gvl, thread: Thread, context: &Context) {
        if !context.is_followed() {
            return;
        }
        ENGINE.counters.threads_suspended.add(1);
        let ledger = ENGINE.ledger();
        let ending = context.ending.load(Relaxed);
        let in_target = !ending && waits_in_target(gvl, thread, context, &ledger);
        let now = os::now();
        context.early.store(false, Relaxed);
        ledger.suspend(&context.account, now, in_target);
        ENGINE.activity.suspend(&context.activity, now);
        if ending {
            ENGINE.activity.exit(&context.activity, now);
            context.unfollow();
        }
    }

    fn ready(thread: Thread, context: &Context) {
        if !context.is_followed() {
            return;
        }
        ENGINE.counters.threads_ready.add(1);
        let (now, woken_by_peer) = (os::now(), thread.is_interrupted());
        ENGINE.activity.ready(
            &context.activity,
            now,
            woken_by_peer,
            context.account.is_stepping_aside(),
        );
        ENGINE.ledger().ready(&context.account, now, woken_by_peer);
    }

    fn resumed(_: Gvl, context: &Context) {
        if !context.is_followed() {
            return;
        }
        ENGINE.counters.threads_resumed.add(1);
        let now = os::now();
        let early = ENGINE.ledger().resume(&context.account, now);
        context.early.store(early, Relaxed);
        // The job runs as the blocking call returns, with the stack of the wait still in place.
        if ENGINE.activity.resume(&context.activity, now)
            || early
            || context.has_new_frames.load(Relaxed)
        {
            job::trigger();
        }
    }

    fn gc_entered(_: Gvl) {
        if is_recording() {
            ENGINE.counters.gc_enters.add(1);
            ENGINE.activity.collecting_since.set(os::now());
        }
    }

    fn gc_exited(gvl: Gvl) {
        let since = ENGINE.activity.collecting_since.take();
        if since == 0 || !is_recording() {
            return;
        }
        let (pause, ledger) = (os::now() - since, ENGINE.ledger());
        ENGINE.counters.gc_exits.add(1);
        ENGINE.counters.gc_pause.add(pause);
        if let (TargetKind::Gc, Some(context)) =
            (ledger.experiment.treatment.kind, threads::current(&gvl))
        {
            ENGINE.counters.gc_credit.add(ledger.credit(&context.account, pause));
        }
    }
}

/// The delay has to grow during a wait in the target, so the stack is walked as the wait begins.
fn waits_in_target(gvl: Gvl, thread: Thread, context: &Context, ledger: &Ledger) -> bool {
    let treatment = ledger.experiment.treatment;
    let concerns_waits = matches!(treatment.kind, TargetKind::Wait | TargetKind::Method);
    if !concerns_waits || !ledger.is_active() || context.account.is_stepping_aside() {
        return false;
    }
    let began = os::now();
    let answer =
        lifecycle::with_sampler(gvl, |sampler| sampler.waits_in(gvl, thread, &treatment)).flatten();
    context.has_new_frames.store(answer.is_none(), Relaxed);
    // Baselines do without this walk, so it counts as a pause.
    ledger.pay(&context.account, os::now() - began);
    answer == Some(true)
}
