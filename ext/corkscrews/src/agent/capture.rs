//! What hooks and the job do under the GVL in every mode but tracing: they append records, which
//! the recorder turns into events. Each part serves the modes that need it.

mod allocations;
mod census;
mod channels;
mod feed;
mod objects;
mod pauses;
mod schedule;
mod waiters;
mod watchers;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::tuning::SHORTEST_INTERVAL;
use corkscrews_core::model::units::IntervalKind;
use corkscrews_core::model::{Collection, Kind, Tags};
use corkscrews_core::recorder::{Labels, Record, TextSource, Timed};
use corkscrews_core::runtime::channels::{End, Use};
use corkscrews_core::runtime::gc_log::Log;
use corkscrews_core::runtime::ledger::Ledger;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::unsampled::Unsampled;
use corkscrews_core::wire::event::Event;
use corkscrews_core::{MICROSECOND, MILLISECOND, Nanos};

use super::collections::Collections;
use super::context::{Context, Setup};
use super::globals::{ENGINE, PROCESS, RACTOR_WARNING};
use super::pipeline::Pipeline;
use crate::os;
use crate::vm::{Admit, Class, Gvl, Layout, Listener, Safepoint, Thread};
use allocations::{Allocations, Listen};
use census::CensusTaker;
use feed::Feed;
use objects::Objects;
use pauses::Pauses;
use schedule::Schedule;
use waiters::Waiters;
use watchers::Watchers;

/// Waits that go on for longer are sampled while they last, so that a kill does not lose them.
const SWEEP_INTERVAL: Nanos = 500 * MILLISECOND;
const POLL_INTERVAL: Nanos = 100 * MILLISECOND;
/// So soon after a tick, the thread is still in the loop that it was in.
const PROMPT_JOB: Nanos = 100 * MICROSECOND;
/// A shorter wait is not worth a look at the thread's CPU clock: a fine one, and a coarse one.
const SHORTEST_NATIVE_WORK: [Nanos; 2] = [200 * MICROSECOND, 50 * MILLISECOND];

/// What a forked child carries on with.
pub struct Inherited {
    pauses: Pauses,
    tags: Tags,
}

pub struct Capture {
    pub feed: Feed,
    pub schedule: Schedule,
    pub objects: Objects,
    pub watchers: Watchers,
    kind: Kind,
    /// A comparison wants each request's CPU time, and none of its intervals.
    pub only_counts: bool,
    pub is_live: bool,
    pauses: Pauses,
    labels: Labels,
    waiters: Waiters,
    next_sweep: Nanos,
    next_collections: Nanos,
    shortest_native_work: Nanos,
    collections: Listener<Collections>,
    allocations: Option<Allocations>,
    census: Option<CensusTaker>,
}

impl Capture {
    pub fn new(at: Safepoint, pipeline: Arc<Pipeline>, setup: &Setup, others: &[Thread]) -> Self {
        let (settings, figures, gvl) = (&setup.request.settings, setup.figures, at.gvl());
        let mut capture = Self {
            feed: Feed::new(at, pipeline, setup),
            schedule: Schedule::new(settings),
            objects: Objects::default(),
            watchers: Watchers::new(),
            kind: settings.kind,
            only_counts: settings.causal.only_counts,
            is_live: settings.causal.is_live,
            pauses: Pauses::default(),
            labels: Labels::default(),
            waiters: Waiters::new(at),
            next_sweep: os::now() + SWEEP_INTERVAL,
            next_collections: 0,
            shortest_native_work: SHORTEST_NATIVE_WORK[usize::from(os::is_thread_cpu_coarse())],
            collections: Collections::listen(at, Log::default(), figures, os::now),
            allocations: None,
            census: None,
        };
        let current = Thread::current(&gvl);
        others.iter().filter(|it| **it != current).chain([&current]).for_each(|thread| capture.enrol(gvl, *thread));
        capture
    }

    pub fn watch_objects(&mut self, at: Safepoint, setup: &Setup, listen: Listen, admit: Admit) {
        let settings = &setup.request.settings;
        if settings.kind == Kind::Memory {
            self.census = CensusTaker::new(at, settings.memory, admit, &mut self.feed);
        }
        let every = settings.allocations.filter(|every| *every > 0);
        self.allocations = every.map(|it| Allocations::new(at, it, listen, settings.periods.is_some(), &self.feed));
    }

    pub fn enrol(&mut self, gvl: Gvl, thread: Thread) {
        if self.kind.takes_samples() {
            self.waiters.add(gvl, thread);
        }
    }

    /// As the calling thread gives the GVL up, perhaps for good.
    pub fn see_off(&mut self, gvl: Gvl, context: &Context, is_ending: bool) {
        self.name_now_and_then(gvl, context);
        if is_ending { self.waiters.remove(gvl, Thread::current(&gvl)) } else { self.objects.end_turn(context) }
    }

    /// A marking may finish in any pause. The VM is asked, since one that a job began was not heard of.
    pub fn before_pause(&mut self, gvl: Gvl) {
        if self.feed.figures.is_marking(gvl) {
            self.feed.pin(gvl);
        }
    }

    /// Gives `time` to the stack that the thread has now.
    pub fn add_time(&mut self, gvl: Gvl, thread: Thread, context: &Context, time: Unsampled, at: Nanos) {
        if time.total() > 0 && self.kind.takes_samples() {
            let is_uncredited = time.waiting > 0 && context.is_unplaced.swap(false, Relaxed);
            self.feed.stack(gvl, thread, context);
            self.feed.record(Record::Time { label: context.label(), time, at, is_uncredited });
        }
    }

    /// For a waterfall, at the calling thread's stack.
    pub fn add_interval(&mut self, gvl: Gvl, context: &Context, timed: Timed) {
        if self.admits_interval(context, timed) {
            self.feed.record_here(gvl, context, Record::Interval { label: context.label(), timed, file: None });
        }
    }

    pub fn add_template(&mut self, gvl: Gvl, context: &Context, timed: Timed, file: impl TextSource) {
        if self.admits_interval(context, timed) {
            let file = Some(self.feed.batch.push_text(file));
            self.feed.record_here(gvl, context, Record::Interval { label: context.label(), timed, file });
        }
    }

    /// A schedule has its waits already, and needs every query.
    fn admits_interval(&mut self, context: &Context, timed: Timed) -> bool {
        let (is_in_unit, is_wait) =
            (context.units.get() > 0, matches!(timed.kind, IntervalKind::Wait | IntervalKind::GvlWait));
        let is_counted = timed.kind.is_query() || timed.kind == IntervalKind::Template;
        let is_notable = is_counted || timed.ended - timed.began >= SHORTEST_INTERVAL;
        match self.kind {
            Kind::Causal => {
                is_notable && !is_wait && (is_in_unit || timed.kind.is_query()) && self.schedule.admits(&mut self.feed)
            }
            Kind::Sample => {
                is_notable
                    && is_in_unit
                    && self.is_counting()
                    && (timed.kind != IntervalKind::Wait || context.label().query == 0)
            }
            _ => false,
        }
    }

    /// Takes the calling thread's waits, and any ticks that only it can give a stack.
    pub fn add_own_time(&mut self, gvl: Gvl, context: &Context, now: Nanos) {
        let mut time = ENGINE.activity.take_unsampled(&context.activity);
        (time.running, time.collecting) = (ENGINE.activity.running.take(), ENGINE.activity.collecting.take());
        if time.total() == 0 {
            return;
        }
        time.cpu_with_gvl = time.with_gvl();
        if time.waiting >= self.shortest_native_work && self.kind.takes_samples() {
            time.cpu_without_gvl = context.activity.cpu.without_gvl(os::thread_cpu(), now);
        }
        time.is_cut_short = time.woken_by_peer;
        time.woken_by_peer &= self.kind == Kind::Causal || context.channel.is_shared();
        self.add_time(gvl, Thread::current(&gvl), context, time, now);
    }

    /// Credits the thread with the time in the experiment's target so far. With `begins_wait`, it
    /// also says whether that wait is in the target, since the delay has to grow during it.
    pub fn credit(&mut self, gvl: Gvl, context: &Context, ledger: &Ledger, begins_wait: bool) -> bool {
        if begins_wait {
            self.feed.stack(gvl, Thread::current(&gvl), context);
        }
        let (time, is_in_target) = self.feed.advanced(gvl, |recorder| {
            let is_in_target = begins_wait.then(|| recorder.is_wait_in_target(context.label(), ledger));
            (recorder.take_time_in_target(ledger), is_in_target)
        });
        if time > 0 {
            ledger.credit(&context.account, time);
        }
        is_in_target.into_iter().for_each(|answer| context.is_unplaced.store(answer.is_none(), Relaxed));
        is_in_target == Some(Some(true))
    }

    /// The job's work, on the thread of `context`.
    pub fn poll(&mut self, at: Safepoint, context: &Context) {
        let (gvl, now, ledger) = (at.gvl(), os::now(), ENGINE.ledger());
        if now - PROCESS.loop_tick_at.take() < PROMPT_JOB {
            PROCESS.loop_body.set(Layout::get().map_or(0, |it| it.innermost_body(gvl)) as i64);
            self.feed.record_here(gvl, context, Record::LoopLine { label: context.label() });
        }
        self.add_own_time(gvl, context, now);
        let is_counting = self.is_counting();
        self.count_own_objects(gvl, context);
        self.schedule.poll(gvl, context, now, is_counting, &mut self.feed);
        self.name_now_and_then(gvl, context);
        if now >= self.next_sweep {
            self.sweep(gvl, now, SWEEP_INTERVAL / 2);
            self.schedule.report_usage(gvl, &mut self.feed);
            self.watchers.report(&mut self.feed);
        }
        self.census.iter().for_each(|census| census.recover(at));
        if let Some(census) = self.census.as_mut().filter(|_| is_counting) {
            census.take_if_due(at, &mut self.feed, &mut self.labels);
        }
        self.report_objects(at, false);
        if ledger.is_active() {
            self.feed.caught_up(at, |_| ());
            self.credit(gvl, context, &ledger, false);
        }
        self.feed.answer(at);
        self.feed.pipeline.chores_at.set(self.next_chore(now));
        self.feed.pipeline.job_time.add(os::now() - now);
    }

    fn next_chore(&self, now: Nanos) -> Nanos {
        let for_objects = self.allocations.as_ref().map(|it| it.next_window().unwrap_or(now + POLL_INTERVAL));
        let for_watch_list = (self.kind == Kind::Causal).then_some(now + POLL_INTERVAL);
        for_objects.into_iter().chain(for_watch_list).fold(self.next_sweep, Nanos::min)
    }

    pub fn count_own_objects(&mut self, gvl: Gvl, context: &Context) {
        if context.units.get() > 0 {
            self.objects.count(gvl, Some(context), &self.feed);
        }
    }

    /// A thread mostly gets its name just after it begins.
    fn name_now_and_then(&mut self, gvl: Gvl, context: &Context) {
        if (context.namings.add_alone(1) as u64).is_power_of_two() {
            self.name_thread(context, &Thread::current(&gvl).short_name());
        }
    }

    pub fn name_thread(&mut self, context: &Context, name: &str) {
        self.feed.event(&Event::Thread { number: context.number(), name });
    }

    pub fn set_tags(&mut self, context: &Context, tags: Tags) {
        context.tags.store(self.labels.tags(tags, &mut self.feed.batch.events), Relaxed);
        PROCESS.running.relabel(context);
    }

    /// `class` is `None` for one of the VM's own objects.
    pub fn save_allocation(&mut self, gvl: Gvl, class: Option<Class>) {
        let context = PROCESS.current(&gvl).filter(|_| self.is_counting());
        self.allocations.iter_mut().for_each(|it| it.save(gvl, context.zip(class), &mut self.feed));
    }

    /// Inside the allocation. Returns the object's serial number.
    pub fn admit_object(&mut self, gvl: Gvl, site: u64, weight: u32) -> Option<u32> {
        let context = PROCESS.current(&gvl).filter(|_| self.is_counting())?;
        Some(self.census.as_mut()?.admit(gvl, context, site, weight, &mut self.feed))
    }

    /// A full collection does no harm to a program that `is_exiting`.
    pub fn take_last_census(&mut self, at: Safepoint, is_exiting: bool) {
        let is_counting = self.is_counting();
        if let Some(census) = self.census.as_mut().filter(|_| is_counting) {
            census.take_last(at, is_exiting, &mut self.feed, &mut self.labels);
        }
    }

    /// Pausing a causal run would pull its baselines away from its experiments, so there it does nothing.
    pub fn set_paused(&mut self, at: Safepoint, is_paused: bool, is_block: bool) {
        let pauses = self.pauses.after(Thread::current(&at.gvl()), is_paused, is_block);
        if self.kind == Kind::Causal {
            return;
        }
        if pauses.is_paused() != self.pauses.is_paused() {
            self.catch_up(at);
            self.feed.record(Record::CountFrom((!pauses.is_paused()).then(os::now)));
        }
        self.pauses = pauses;
    }

    pub fn for_child(&self, gvl: Gvl) -> Inherited {
        let number = PROCESS.contexts.get(Thread::current(&gvl)).map_or(0, |context| context.tags.load(Relaxed));
        Inherited { pauses: self.pauses.after_fork(Thread::current(&gvl)), tags: self.labels.tags_numbered(number) }
    }

    pub fn inherit(&mut self, gvl: Gvl, Inherited { pauses, tags }: Inherited) {
        if pauses.is_paused() {
            self.feed.record(Record::CountFrom(None));
        }
        self.pauses = pauses;
        PROCESS.current(&gvl).into_iter().for_each(|context| self.set_tags(context, tags.clone()));
    }

    /// Once the monitor has stopped.
    pub fn finish(mut self, at: Safepoint) {
        let gvl = at.gvl();
        self.next_sweep = 0;
        self.catch_up(at);
        self.take_last_census(at, false);
        self.report_objects(at, true);
        if let Some(context) = PROCESS.current(&gvl) {
            self.schedule.end_last_turn(context, &mut self.feed);
            // A parent that waits for this process takes over its debt.
            let used = Use { at: os::now(), paid: ENGINE.ledger().paid(&context.account), process: std::process::id() };
            ENGINE.shared.channels.stamp(End::EXITING_CHILD, used);
        }
        let origin = self.feed.origin;
        self.feed.caught_up(at, |recorder| recorder.events.push(&Event::Detached { at: os::now() - origin }));
        self.feed.pipeline.close();
        self.release(at);
    }

    pub fn release(self, at: Safepoint) {
        self.allocations.into_iter().for_each(|allocations| allocations.release(at));
        self.census.into_iter().for_each(|taker| taker.release(at));
        self.collections.remove(at);
        self.waiters.release(at.gvl());
        self.feed.release(at.gvl());
    }

    pub fn is_counting(&self) -> bool {
        !self.pauses.is_paused() && ENGINE.shared.status() != Status::WarmingUp
    }

    /// Accounts for all time so far, on every thread.
    fn catch_up(&mut self, at: Safepoint) {
        let (gvl, now) = (at.gvl(), os::now());
        self.feed.pipeline.add(&mut self.feed.batch);
        ENGINE.activity.running.add(ENGINE.activity.tick(now, ENGINE.sample_period.get()).map_or(0, |tick| tick.0));
        PROCESS.current(&gvl).into_iter().for_each(|context| self.poll(at, context));
        self.sweep(gvl, now, 0);
    }

    fn sweep(&mut self, gvl: Gvl, now: Nanos, least: Nanos) {
        self.next_sweep = now + SWEEP_INTERVAL;
        self.waiters.sweep(gvl, now, least, &mut self.feed);
    }

    /// Allocations, collections and a Ractor's start.
    fn report_objects(&mut self, at: Safepoint, is_last: bool) {
        self.allocations.iter_mut().for_each(|it| it.report(at, &mut self.feed, &mut self.labels));
        self.report_collections(at.gvl(), is_last);
        if PROCESS.saw_ractor.load(Relaxed) && PROCESS.saw_ractor.swap(false, Relaxed) {
            self.feed.event(&Event::Warning(RACTOR_WARNING));
        }
    }

    /// Jobs are few, and an `exit!` would lose what waits for one.
    pub fn after_pause(&mut self, gvl: Gvl, now: Nanos) {
        if now >= self.next_collections {
            self.next_collections = now + POLL_INTERVAL;
            self.report_collections(gvl, false);
        }
    }

    fn report_collections(&mut self, gvl: Gvl, is_last: bool) {
        let (from, feed) = (self.is_counting().then(|| ENGINE.shared.warm_since.get()), &mut self.feed);
        self.collections.with(gvl, |it| {
            let unfinished = it.tracker.current().copied().filter(|_| is_last);
            for collection in it.log.drain().chain(unfinished).filter(|it| from.is_some_and(|from| it.at >= from)) {
                feed.event(&Event::Collection(Collection { at: collection.at - feed.origin, ..collection }));
            }
        });
    }
}
