//! Thread and GC events, booked in the ledger and the threads' activity.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::Nanos;
use corkscrews_core::runtime::activity::Phase;
use corkscrews_core::runtime::channels::End;
use corkscrews_core::runtime::ledger::{Ledger, Waker};
use corkscrews_core::runtime::treatment::TargetKind;

use super::threads::{self, CONTEXTS, Context, is_recording};
use super::{ENGINE, channels, job, lifecycle};
use crate::os;
use crate::vm::{self, Gvl, Observer, Receiver, Safepoint, Thread, ThreadSlot};

static SAW_RACTOR: AtomicBool = AtomicBool::new(false);

pub fn take_ractor_sighting() -> bool {
    SAW_RACTOR.load(Relaxed) && SAW_RACTOR.swap(false, Relaxed)
}

/// A parent that waits for this process takes over its debt.
pub fn announce_exit(gvl: Gvl) {
    if let Some(context) = threads::current(&gvl) {
        ENGINE.shared.channels.stamp(End::EXITING_CHILD, os::now(), ENGINE.ledger().paid(&context.account));
    }
}

pub struct Events;

impl Observer for Events {
    type State = Context;

    fn slot() -> &'static ThreadSlot<Context> {
        &CONTEXTS
    }

    fn thread_created(creator: Receiver) {
        ENGINE.counters.threads_started.add(is_recording().into());
        SAW_RACTOR.fetch_or(is_recording() && creator == Receiver::RactorClass, Relaxed);
    }

    fn thread_began(at: Safepoint) {
        let gvl = at.gvl();
        // A thread that cannot be followed, being frozen, runs unprofiled.
        if is_recording() && threads::follow(at, Thread::current(&gvl), Phase::Running).is_ok() {
            lifecycle::with_sampler(gvl, |sampler| sampler.enrol(gvl, Thread::current(&gvl)));
        }
    }

    fn thread_ended(at: Safepoint, context: &Context) {
        let gvl = at.gvl();
        let has_samples = context.is_followed() && context.samples.get() > 0;
        if let Some(name) =
            has_samples.then(|| Thread::current(&gvl).last_name(at)).flatten().filter(|_| context.is_followed())
        {
            lifecycle::with_sampler(gvl, |sampler| sampler.name_thread(context, &name));
        }
    }

    fn thread_exited() {
        ENGINE.counters.threads_exited.add(is_recording().into());
    }

    fn suspended(gvl: Gvl, thread: Thread, context: &Context) {
        if !context.is_followed() {
            return;
        }
        ENGINE.counters.threads_suspended.add(1);
        let (ledger, receiver) = (ENGINE.ledger(), vm::receiver(gvl));
        // THREAD_END would not do: a thread can still wait after it, and Ruby may have dropped that hook.
        let is_ending = receiver == Receiver::None && !thread.is_main();
        let is_polling = !is_ending && context.fibers.is_between_fibers(gvl);
        let in_target = !is_ending && !is_polling && waits_in_target(gvl, thread, context, &ledger);
        let now = os::now();
        context.early.store(false, Relaxed);
        context.fibers.is_polling.store(is_polling, Relaxed);
        if is_polling {
            context.fibers.release(&ledger, &context.account, now);
        }
        watch_channel(gvl, context, &ledger, receiver, now);
        if ledger.is_active() && !context.account.is_stepping_aside() {
            let may_be_preempted = !is_ending && !matches!(receiver, Receiver::Io { .. });
            ENGINE.timeslice.suspend(context.turn(&ledger, now), ledger.experiment.floor, may_be_preempted);
        }
        ledger.suspend(&context.account, now, in_target);
        ENGINE.activity.suspend(&context.activity, now);
        if is_ending {
            ENGINE.activity.exit(&context.activity, now);
            context.unfollow();
        }
    }

    fn ready(thread: Thread, context: &Context, now: Nanos) {
        if !context.is_followed() {
            return;
        }
        ENGINE.counters.threads_ready.add(1);
        let (ledger, since) = (ENGINE.ledger(), context.activity.since());
        let is_polling = context.fibers.is_polling.load(Relaxed);
        let waker = if is_polling {
            context.fibers.end_poll(since, now);
            // Its fibers owe, and it does not.
            Waker::Stamped(ledger.delay(now))
        } else if thread.is_interrupted() {
            Waker::Peer
        } else {
            let stamp = context.channel.get().and_then(|end| ENGINE.shared.channels.waker(end, since, now));
            stamp.map_or(Waker::Outside, Waker::Stamped)
        };
        ENGINE.activity.ready(
            &context.activity,
            now,
            waker != Waker::Outside,
            is_polling || context.account.is_stepping_aside(),
        );
        ledger.ready(&context.account, now, waker);
        ENGINE.timeslice.ready(context.turn(&ledger, now));
    }

    fn resumed(_: Gvl, context: &Context) {
        if !context.is_followed() {
            return;
        }
        ENGINE.counters.threads_resumed.add(1);
        let (now, ledger) = (os::now(), ENGINE.ledger());
        let early = ledger.resume(&context.account, now) && !context.fibers.is_polling.load(Relaxed);
        let out_of_turn = ENGINE.timeslice.resume(context.turn(&ledger, now));
        context.early.store(early, Relaxed);
        context.out_of_turn.store(out_of_turn, Relaxed);
        // The job runs as the blocking call returns, with the stack of the wait still in place.
        if ENGINE.activity.resume(&context.activity, now)
            || early
            || out_of_turn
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
        if let (TargetKind::Gc, Some(context)) = (ledger.experiment.treatment.kind, threads::current(&gvl)) {
            ENGINE.counters.gc_credit.add(ledger.credit(&context.account, pause));
        }
    }
}

fn watch_channel(gvl: Gvl, context: &Context, ledger: &Ledger, receiver: Receiver, now: Nanos) {
    let is_a_wait = threads::is_causal() && !context.account.is_stepping_aside();
    let end = is_a_wait.then(|| channels::end_of(gvl, receiver, now)).flatten();
    context.channel.set(end);
    if let Some(end) = end {
        let (channels, paid) = (&ENGINE.shared.channels, ledger.paid(&context.account));
        channels.stamp(end, now, paid);
        if matches!(receiver, Receiver::Io { .. }) && !channels::is_standard_stream(receiver) {
            channels.stamp(End::ANY_WRITER, now, paid);
        }
    }
}

/// The delay has to grow during a wait in the target, so the stack is walked as the wait begins.
pub fn waits_in_target(gvl: Gvl, thread: Thread, context: &Context, ledger: &Ledger) -> bool {
    let treatment = ledger.experiment.treatment;
    let concerns_waits = matches!(treatment.kind, TargetKind::Wait | TargetKind::Method);
    if !concerns_waits || !ledger.is_active() || context.account.is_stepping_aside() {
        return false;
    }
    let began = os::now();
    let answer =
        lifecycle::with_sampler(gvl, |it| it.stacks.waits_in(gvl, thread, &treatment, &mut it.outbox.events)).flatten();
    context.has_new_frames.store(answer.is_none(), Relaxed);
    // Baselines do without this walk, so it counts as a pause.
    ledger.pay(&context.account, os::now() - began);
    answer == Some(true)
}
