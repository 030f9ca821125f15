//! Thread, GC and allocation events, and the job: booked in the ledger, the activity and the sampler.

use std::sync::atomic::Ordering::{Relaxed, Release};

use corkscrews_core::Nanos;
use corkscrews_core::model::schedule::{Cause, Channel, Link};
use corkscrews_core::model::tuning::SHORTEST_INTERVAL;
use corkscrews_core::model::units::IntervalKind;
use corkscrews_core::model::{State, TargetKind};
use corkscrews_core::recorder::Timed;
use corkscrews_core::runtime::activity::ThreadState;
use corkscrews_core::runtime::channels::{End, Use};
use corkscrews_core::runtime::ledger::{Ledger, Waker};

use super::attachment::{with_attachment, with_capture, with_capture_unhurried};
use super::capture::Capture;
use super::context::Context;
use super::globals::{ENGINE, PROCESS};
use super::pause;
use crate::os;
use crate::vm::{
    self, AllocationListener, Class, Gvl, LinkObserver, Observer, Receiver, RunningThread, Safepoint, Thread,
    ThreadSlot,
};

pub struct Events;

impl Observer for Events {
    type State = Context;

    fn slot() -> &'static ThreadSlot<Context> {
        &PROCESS.contexts
    }

    fn running() -> &'static RunningThread {
        &PROCESS.running.thread
    }

    fn thread_created(is_for_ractor: bool, created: Option<(Gvl, u64)>) {
        ENGINE.counters.threads_started.add(PROCESS.times_turns().into());
        PROCESS.saw_ractor.fetch_or(PROCESS.follows_threads() && is_for_ractor, Relaxed);
        if let Some((gvl, thread)) = created.filter(|_| PROCESS.is_causal() && !is_for_ractor) {
            with_capture(gvl, |capture| capture.schedule.note_creation(thread));
        }
    }

    fn thread_began(at: Safepoint) {
        let gvl = at.gvl();
        // A thread that cannot be followed, being frozen, runs unprofiled.
        if PROCESS.follows_threads() && PROCESS.follow(at, Thread::current(&gvl), ThreadState::Running).is_ok() {
            let thread = Thread::current(&gvl);
            with_capture(gvl, |capture| {
                capture.enrol(gvl, thread);
                if let Some(context) = PROCESS.current(&gvl) {
                    capture.schedule.note_beginning(thread.address(), context);
                    capture.objects.begin_turn(gvl, context, &capture.feed);
                }
            });
            wake_monitor(gvl);
        }
    }

    fn thread_ended(at: Safepoint, context: &Context) {
        let gvl = at.gvl();
        let name = PROCESS.follows(context).then(|| Thread::current(&gvl).last_name(at)).flatten();
        if let Some(name) = name.filter(|_| PROCESS.follows(context)) {
            with_capture(gvl, |capture| capture.name_thread(context, &name));
        }
    }

    fn thread_exited() {
        ENGINE.counters.threads_exited.add(PROCESS.times_turns().into());
    }

    fn suspended(gvl: Gvl, thread: Thread, context: &Context) {
        if !PROCESS.follows(context) {
            return;
        }
        let receiver = vm::receiver(gvl, thread);
        // THREAD_END would not do: a thread can still wait after it, and Ruby may have dropped that hook.
        let is_ending = receiver == Receiver::None && !thread.is_main();
        if !PROCESS.times_turns() {
            with_capture(gvl, |capture| capture.see_off(gvl, context, is_ending));
            if is_ending {
                context.epoch.store(0, Release);
            }
            return;
        }
        ENGINE.counters.threads_suspended.add_alone(1);
        let (ledger, began) = (ENGINE.ledger(), os::now());
        let is_polling = !is_ending && context.fibers.has_fibers() && vm::is_between_fibers(gvl);
        let is_a_wait = !context.account.is_stepping_aside();
        let channel = with_capture_around_wait(gvl, context, |capture| {
            capture.add_own_time(gvl, context, began);
            capture.see_off(gvl, context, is_ending);
            let (schedule, feed) = (&mut capture.schedule, &mut capture.feed);
            let channel = is_a_wait.then(|| schedule.channels.of(receiver, began)).flatten();
            let mut has_link = schedule.note_reaped(gvl, context, feed);
            if is_ending || !is_a_wait {
                has_link = true;
                schedule.link(if is_ending { Link::Ended } else { Link::SteppedAside }, feed);
            }
            // A link has to lie within its turn.
            let ended = if has_link { os::now() } else { began };
            let turn = context.turn.end(ended, || (!is_polling).then(|| PROCESS.next_number()));
            turn.into_iter().for_each(|turn| schedule.end_turn(gvl, context, turn, channel, feed));
            channel
        });
        let in_target = !is_ending && !is_polling && waits_in_target(gvl, context, &ledger);
        let now = if ledger.is_active() { os::now() } else { began };
        context.early.store(false, Relaxed);
        context.suspended_at.set(began);
        context.fibers.set_polling(is_polling);
        if is_polling {
            context.turn.leave_actor();
            context.fibers.release(&ledger, &context.account, now);
        }
        watch_channel(context, &ledger, channel.flatten(), receiver, now);
        if ledger.is_active() && !context.account.is_stepping_aside() {
            let may_be_preempted = !is_ending && !matches!(receiver, Receiver::Io { .. });
            ENGINE.timeslice.suspend(context.turn(&ledger, now), ledger.experiment.floor, may_be_preempted);
        }
        if ledger.has_begun() {
            ledger.suspend(&context.account, now, in_target);
        }
        ENGINE.activity.suspend(&context.activity, now);
        PROCESS.running.thread.clear();
        if is_ending {
            ENGINE.activity.exit(&context.activity, now);
            context.epoch.store(0, Release);
        }
    }

    fn ready(thread: Thread, context: &Context, now: Nanos) {
        if !PROCESS.follows(context) || !PROCESS.times_turns() {
            return;
        }
        ENGINE.counters.threads_ready.add(1);
        let (ledger, since, is_polling) = (ENGINE.ledger(), context.activity.since(), context.fibers.is_polling());
        let (waker, cause) = if is_polling {
            context.fibers.end_poll(since, now);
            // Its fibers owe, and it does not.
            (Waker::Stamped(ledger.delay(now)), Cause::Outside)
        } else if thread.is_interrupted() {
            (Waker::Peer, Cause::Peer { ago: 0 })
        } else {
            match context.channel.get().and_then(|end| ENGINE.shared.channels.waker(end, since, now)) {
                Some(Use { at, paid, process }) if process == PROCESS.pid.load(Relaxed) => {
                    (Waker::Stamped(paid), Cause::Peer { ago: (now - at).max(0) })
                }
                Some(Use { paid, .. }) => (Waker::Stamped(paid), Cause::OtherProcess),
                None => (Waker::Outside, Cause::Outside),
            }
        };
        let is_own_pause = is_polling || context.account.is_stepping_aside();
        ENGINE.activity.ready(&context.activity, now, waker != Waker::Outside, is_own_pause);
        context.turn.ready(now, cause);
        if ledger.has_begun() {
            ledger.ready(&context.account, now, waker);
            ENGINE.timeslice.ready(context.turn(&ledger, now));
        }
    }

    fn resumed(gvl: Gvl, thread: Thread, context: &Context) {
        if !PROCESS.follows(context) {
            return;
        }
        with_attachment(gvl, |attachment| attachment.ended_threads.let_go(gvl, thread));
        if !PROCESS.times_turns() {
            with_capture(gvl, |capture| capture.objects.begin_turn(gvl, context, &capture.feed));
            return;
        }
        ENGINE.counters.threads_resumed.add_alone(1);
        let (now, ledger) = (os::now(), ENGINE.ledger());
        let early = ledger.has_begun() && ledger.resume(&context.account, now) && !context.fibers.is_polling();
        let out_of_turn = ledger.has_begun() && ENGINE.timeslice.resume(context.turn(&ledger, now));
        context.early.store(early, Relaxed);
        context.out_of_turn.store(out_of_turn, Relaxed);
        context.turn.begin(now);
        context.held_up.add_alone(now - context.turn.ready_at().clamp(context.suspended_at.get().min(now), now));
        PROCESS.running.set(thread, context);
        let has_waited = ENGINE.activity.resume(&context.activity, now);
        // The stack of the wait is still in place.
        with_capture_around_wait(gvl, context, |capture| {
            if has_waited {
                capture.add_own_time(gvl, context, now);
            }
            capture.objects.begin_turn(gvl, context, &capture.feed);
            if context.units.get() > 0 && now - context.suspended_at.get() >= SHORTEST_INTERVAL {
                let (ready, actor) = (context.turn.ready_at(), context.number());
                let waits =
                    [(IntervalKind::Wait, context.suspended_at.get(), ready), (IntervalKind::GvlWait, ready, now)];
                for (kind, began, ended) in waits.into_iter().filter(|_| !context.fibers.is_polling()) {
                    capture.add_interval(gvl, context, Timed { kind, actor, began, ended });
                }
            }
        });
        wake_monitor(gvl);
        // After a wait for a process, the job finds out which it was.
        let has_reaped = PROCESS.is_causal() && context.channel.get() == Some(End::WAITING_PARENT);
        if early
            || out_of_turn
            || has_reaped
            || (ledger.is_active() && (has_waited || context.is_unplaced.load(Relaxed)))
        {
            PROCESS.job.trigger();
        }
    }

    fn gc_entered(gvl: Gvl) {
        with_capture(gvl, |capture| {
            capture.before_pause(gvl);
            capture.only_counts.then(|| PROCESS.current(&gvl))?.map(|it| it.gc_cpu.add(-os::thread_cpu()))
        });
        if PROCESS.times_turns() {
            ENGINE.counters.gc_enters.add_alone(1);
            ENGINE.activity.collecting_since.set(os::now());
        }
    }

    fn gc_exited(gvl: Gvl) {
        let since = ENGINE.activity.collecting_since.take();
        if since == 0 || !PROCESS.follows_threads() {
            return;
        }
        let (now, ledger) = (os::now(), ENGINE.ledger());
        ENGINE.counters.gc_exits.add_alone(1);
        ENGINE.counters.gc_pause.add_alone(now - since);
        let Some(context) = PROCESS.current(&gvl) else { return };
        context.held_up.add_alone(now - since);
        // The stack that set the collector off is still in place.
        with_capture(gvl, |capture| {
            context.gc_cpu.add(if capture.only_counts { os::thread_cpu() } else { 0 });
            capture.add_own_time(gvl, context, now);
            capture.after_pause(gvl, now);
            if context.units.get() > 0 {
                capture.add_interval(
                    gvl,
                    context,
                    Timed { kind: IntervalKind::Collection, actor: PROCESS.actor(context), began: since, ended: now },
                );
            }
        });
        if ledger.experiment.treatment.kind == TargetKind::Gc {
            ENGINE.counters.gc_credit.add(ledger.credit(&context.account, now - since));
        }
    }

    fn marking_began(gvl: Gvl) {
        with_capture(gvl, |capture| capture.feed.begin_marking(gvl));
    }
}

impl LinkObserver for Events {
    fn joined(gvl: Gvl, thread: Thread) {
        if let Some(context) = PROCESS.contexts.get(thread).filter(|_| PROCESS.is_causal()) {
            link(gvl, Link::Joined { actor: context.number() });
        }
    }

    fn pushed(gvl: Gvl, queue: u64) {
        link(gvl, Link::Put { queue: queue_number(queue) });
    }
}

/// Two queues that share a number only seem to depend on each other.
pub fn queue_number(address: u64) -> u32 {
    (address >> 3) as u32
}

pub fn link(gvl: Gvl, link: Link) {
    with_capture(gvl, |capture| capture.schedule.link(link, &mut capture.feed));
}

impl AllocationListener for Events {
    #[inline(always)]
    fn wants_next() -> bool {
        let left = &PROCESS.until_next_allocation;
        left.set(left.get() - 1);
        left.get() <= 0
    }

    fn on_allocation(gvl: Gvl, class: Option<Class>) {
        with_capture(gvl, |capture| capture.save_allocation(gvl, class));
    }
}

pub fn admit_object(gvl: Gvl, site: u64, weight: u32) -> Option<u32> {
    with_capture_unhurried(gvl, |capture| capture.admit_object(gvl, site, weight))?
}

/// Where a thread reports what has been gathered, and pays its debt.
pub fn in_job(at: Safepoint) {
    let gvl = at.gvl();
    let Some(context) = PROCESS.current(&gvl) else { return };
    if PROCESS.times_turns() && context.activity.phase() != ThreadState::Running {
        // CRuby announced a wait and then abandoned it, with no event to say so.
        let (now, ledger) = (os::now(), ENGINE.ledger());
        ledger.ready(&context.account, now, Waker::Peer);
        ledger.resume(&context.account, now);
        context.turn.ready(now, Cause::Outside);
        context.turn.begin(now);
        PROCESS.running.set(Thread::current(&gvl), context);
        ENGINE.activity.resume(&context.activity, now);
    }
    ENGINE.activity.interrupt(|| {
        with_capture(gvl, |capture| capture.poll(at, context));
        os::now()
    });
    if let Some(length) = pause::pay_due(at, context) {
        link(gvl, Link::Paused { length });
    }
}

/// Settles the turn that ends with the experiment, and says whether the wait that follows is in its target.
pub fn waits_in_target(gvl: Gvl, context: &Context, ledger: &Ledger) -> bool {
    if !ledger.is_active() || context.account.is_stepping_aside() {
        return false;
    }
    let (began, concerns_waits) = (os::now(), ledger.experiment.treatment.matcher().admits(State::OutsideWait));
    let answer = with_capture(gvl, |capture| capture.credit(gvl, context, ledger, concerns_waits));
    // Baselines do without this, so it counts as a pause.
    ledger.pay(&context.account, os::now() - began);
    answer == Some(true)
}

/// A query has many waits, and its end hands all their records over.
fn with_capture_around_wait<R>(gvl: Gvl, context: &Context, work: impl FnOnce(&mut Capture) -> R) -> Option<R> {
    if context.open_queries.innermost() == 0 { with_capture(gvl, work) } else { with_capture_unhurried(gvl, work) }
}

fn wake_monitor(gvl: Gvl) {
    if PROCESS.is_monitor_asleep.load(Relaxed) && PROCESS.is_monitor_asleep.swap(false, Relaxed) {
        with_attachment(gvl, |attachment| attachment.monitor.wake());
        // A burst may be over before the first tick, and what it gathered must not wait for the next.
        PROCESS.job.trigger();
    }
}

fn watch_channel(context: &Context, ledger: &Ledger, channel: Option<Channel>, receiver: Receiver, now: Nanos) {
    let end = channel.and_then(End::of);
    context.channel.set(end);
    if let Some(end) = end {
        let used = Use { at: now, paid: ledger.paid(&context.account), process: PROCESS.pid.load(Relaxed) };
        ENGINE.shared.channels.stamp(end, used);
        // Output to a log or a terminal wakes no thread of the program's.
        if matches!(receiver, Receiver::Io { descriptor: 3.., .. }) {
            ENGINE.shared.channels.stamp(End::ANY_WRITER, used);
        }
    }
}
