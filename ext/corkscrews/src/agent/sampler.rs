//! Gathers what hooks and the monitor see, each thing with its stack, and reports it in the job,
//! where frames can be named.

mod allocations;
mod census;
mod marks;
mod pauses;

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::{Collection, Kind, State, Tags};
use corkscrews_core::runtime::backoff::Backoff;
use corkscrews_core::runtime::budget::Budget;
use corkscrews_core::runtime::channels::{End, Use};
use corkscrews_core::runtime::gc_log::Log;
use corkscrews_core::runtime::labels::Labels;
use corkscrews_core::runtime::ledger::Ledger;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::stack_table::{Path, Resolved};
use corkscrews_core::runtime::turns::EndedTurn;
use corkscrews_core::runtime::unsampled::Unsampled;
use corkscrews_core::wire::event::Event;
use corkscrews_core::{MICROSECOND, MILLISECOND, Nanos};

use super::collections::Collections;
use super::context::{Context, Enrolment, Label};
use super::globals::{ENGINE, PROCESS, RACTOR_WARNING};
use super::monitor::{Tick, Ticks};
use super::outbox::Outbox;
use crate::os;
use crate::vm::{Copies, GcFigures, Gvl, Listener, PinnedThreads, Safepoint, Stacks, Thread};
use allocations::Allocations;
use census::CensusTaker;
use marks::Marks;
use pauses::Pauses;

/// Waits that go on for longer are sampled while they last, so that a kill does not lose them.
const SWEEP_INTERVAL: Nanos = 500 * MILLISECOND;
const LONGEST_TURN: Nanos = 20 * MILLISECOND;
const PROMPT_JOB: Nanos = 100 * MICROSECOND;
/// Past this many, hooks ask for the job without waiting for the monitor.
const MOST_PENDING: usize = 512;
/// A recording that stays on reaches this in its first minutes, and its memory is flat from then on.
const MOST_PATHS_WITHIN_BUDGET: usize = 50_000;

/// What a forked child carries on with.
pub struct Inherited {
    pauses: Pauses,
    tags: Tags,
}

enum Pending {
    /// It ends `at`.
    Time {
        label: Label,
        time: Unsampled,
        at: Nanos,
    },
    Turn(EndedTurn),
    Query {
        at: Nanos,
        is_cached: bool,
    },
}

pub struct Sampler {
    pub outbox: Outbox,
    stacks: Stacks,
    ticks: Ticks,
    copies: Copies<Tick>,
    pending: Vec<(Path, Pending)>,
    /// How many of those the current experiment has been told of.
    credited: usize,
    kind: Kind,
    origin: Nanos,
    /// Time before this is left out: the warm-up, or a pause.
    counts_from: Nanos,
    pauses: Pauses,
    labels: Labels,
    backoff: Backoff,
    budget: Option<Budget>,
    threads: PinnedThreads,
    next_sweep: Nanos,
    figures: GcFigures,
    /// How many there had been when the table last forgot its frames.
    major_collections: u64,
    collections: Listener<Collections>,
    allocations: Option<Allocations>,
    census: Option<CensusTaker>,
    marks: Marks,
    is_in_scheduler_hook: bool,
    /// Which of the pending is a tick whose line only the job can tell.
    lineless: Option<(usize, Nanos)>,
}

impl Sampler {
    pub fn new(at: Safepoint, outbox: Outbox, enrolment: &Enrolment, ticks: Ticks, others: &[Thread]) -> Self {
        let (settings, origin, figures) = (&enrolment.request.settings, enrolment.request.origin, enrolment.figures);
        let gvl = at.gvl();
        let sampler = Self {
            outbox,
            stacks: Stacks::new(at, settings.scope.clone(), settings.causal.targets.clone()),
            ticks,
            is_in_scheduler_hook: false,
            lineless: None,
            copies: Copies::default(),
            pending: Vec::new(),
            credited: 0,
            kind: settings.kind,
            origin,
            counts_from: origin,
            pauses: Pauses::default(),
            labels: Labels::default(),
            backoff: Backoff::new(settings.sample_period),
            budget: settings.periods.map(|it| Budget::new(it.budget, settings.sample_period, os::now())),
            threads: PinnedThreads::new(at),
            next_sweep: os::now() + SWEEP_INTERVAL,
            figures,
            major_collections: figures.major_collections(gvl),
            collections: Collections::listen(at, Log::default(), figures, os::now),
            allocations: None,
            census: None,
            marks: Marks::new(settings.kind == Kind::Causal && !settings.causal.only_counts),
        };
        let current = Thread::current(&gvl);
        others.iter().filter(|it| **it != current).chain([&current]).for_each(|thread| sampler.enrol(gvl, *thread));
        sampler
    }

    pub fn enrol(&self, gvl: Gvl, thread: Thread) {
        if self.kind == Kind::Sample {
            self.threads.add(gvl, thread);
        }
    }

    /// Pins the frames of the monitor's copies, as must happen before the collector next marks.
    pub fn take_ticks(&mut self, gvl: Gvl) {
        self.ticks.swap(&mut self.copies);
        let mut entered = Vec::with_capacity(self.copies.count());
        self.stacks.enter_copies(gvl, &mut self.copies, |tick| tick.label.thread, &mut entered);
        for (Tick { label, at, weight, cpu, cost, lacks_line }, path) in entered {
            self.lineless = lacks_line.then_some((self.pending.len(), at + cost));
            let path = self.stacks.in_query(path, label.query, &mut self.outbox.events);
            let time = Unsampled { running: weight, cpu_with_gvl: cpu, ..Unsampled::default() };
            self.pending.push((path, Pending::Time { label, time, at }));
            if self.budget.is_none()
                && let Some(period) = self.backoff.observe(cost, &mut self.outbox.events)
            {
                ENGINE.set_rate(period, self.kind);
            }
        }
    }

    /// Until `leave_scheduler_hook`, stacks end at the call that waits, and not in the scheduler.
    pub fn enter_scheduler_hook(&mut self, at: Safepoint, context: &Context) {
        self.stacks.enter(at.gvl(), Thread::current(&at.gvl()), context.number());
        self.stacks.name_all(at, &mut self.outbox.events);
        self.is_in_scheduler_hook = true;
    }

    pub fn leave_scheduler_hook(&mut self) {
        self.is_in_scheduler_hook = false;
    }

    /// Gives `time` to the stack that the thread has now.
    pub fn add(&mut self, gvl: Gvl, thread: Thread, context: &Context, time: Unsampled, at: Nanos) {
        if time.total() > 0 && self.kind.takes_samples() {
            let path = self.enter(gvl, thread, context);
            self.keep(path, Pending::Time { label: context.label(), time, at });
        }
    }

    /// Takes the calling thread's waits, and any ticks that only it can give a stack.
    pub fn add_own_time(&mut self, gvl: Gvl, context: &Context, now: Nanos) {
        let mut time = ENGINE.activity.take_unsampled(&context.activity);
        (time.running, time.collecting) = (ENGINE.activity.running.take(), ENGINE.activity.collecting.take());
        time.cpu_with_gvl = time.with_gvl();
        if time.waiting > 0 && self.kind == Kind::Sample {
            time.cpu_without_gvl = context.activity.cpu.without_gvl(os::thread_cpu(), now);
        }
        self.add(gvl, Thread::current(&gvl), context, time, now);
    }

    /// Whether the wait that the calling thread begins is in the target. The delay has to grow during it.
    pub fn begins_wait_in(&mut self, gvl: Gvl, context: &Context, ledger: &Ledger) -> bool {
        let path = self.enter(gvl, Thread::current(&gvl), context);
        let resolved = self.stacks.resolve(path, &mut self.outbox.events);
        context.is_unplaced.store(resolved.is_none(), Relaxed);
        resolved.is_some_and(|it| self.is_wait_in(path, it, ledger))
    }

    /// Tells the experiment of the running time that is pending, as far as its frames have names.
    pub fn credit(&mut self, context: &Context, ledger: &Ledger) {
        while let Some((path, pending)) = self.pending.get(self.credited) {
            if let Pending::Time { label, time, .. } = pending {
                let Some(resolved) = self.stacks.resolve(*path, &mut self.outbox.events) else { return };
                if time.with_gvl() > 0 {
                    let matcher = ledger.experiment.treatment.matcher();
                    let is_hit = ledger.is_active() && self.stacks.table().matches(*path, &matcher, State::Running);
                    ENGINE.log_sample(
                        ledger,
                        resolved.site,
                        is_hit.then(|| ledger.credit(&context.account, time.with_gvl())),
                    );
                }
                let is_late =
                    time.waiting > 0 && label.thread == context.number() && context.is_unplaced.swap(false, Relaxed);
                if is_late && !time.woken_by_peer && ledger.is_active() && self.is_wait_in(*path, resolved, ledger) {
                    ledger.credit(&context.account, time.waiting);
                }
            }
            self.credited += 1;
        }
    }

    /// The job's work, on the thread of `context`.
    pub fn poll(&mut self, at: Safepoint, context: &Context) {
        let (gvl, now) = (at.gvl(), os::now());
        self.take_ticks(gvl);
        // So soon after the tick, the thread is still in the loop that it was in.
        if let Some((index, _)) = self.lineless.take().filter(|(_, asked)| now - asked < PROMPT_JOB) {
            let path = self.enter(gvl, Thread::current(&gvl), context);
            let tick =
                self.pending.get_mut(index).filter(|(copied, _)| self.stacks.table().is_same_call(*copied, path));
            tick.into_iter().for_each(|(copied, _)| *copied = path);
        }
        self.add_own_time(gvl, context, now);
        self.count_objects(gvl, Some(context).filter(|it| it.units.get() > 0));
        context.turn.split(now, LONGEST_TURN).into_iter().for_each(|turn| self.mark_turn(gvl, context, turn));
        if (context.jobs_run.add(1) as u64).is_power_of_two() {
            self.name_thread(context, &Thread::current(&gvl).short_name());
        }
        if now >= self.next_sweep {
            self.sweep(at, now, SWEEP_INTERVAL / 2);
            if self.kind == Kind::Causal {
                self.marks.report_usage(&mut self.outbox.events);
            }
        }
        self.take_census_if_due(at);
        self.flush(at, Some(context), false);
        let period = self.budget.as_mut().and_then(|it| it.spend(os::now() - now + self.ticks.monitor_cpu.take(), now));
        period.into_iter().for_each(|period| ENGINE.set_rate(period, self.kind));
    }

    pub fn name_thread(&mut self, context: &Context, name: &str) {
        self.outbox.send(&Event::Thread { number: context.number(), name });
    }

    pub fn set_tags(&mut self, context: &Context, tags: Tags) {
        context.tags.store(self.labels.tags(tags, &mut self.outbox.events), Relaxed);
        PROCESS.running.relabel(context);
    }

    pub fn bequeath(&self, gvl: Gvl) -> Inherited {
        let number = PROCESS.contexts.get(Thread::current(&gvl)).map_or(0, |context| context.tags.load(Relaxed));
        Inherited { pauses: self.pauses.after_fork(Thread::current(&gvl)), tags: self.labels.tags_numbered(number) }
    }

    pub fn inherit(&mut self, gvl: Gvl, Inherited { pauses, tags }: Inherited) {
        self.pauses = pauses;
        PROCESS.current(&gvl).into_iter().for_each(|context| self.set_tags(context, tags.clone()));
    }

    pub fn finish(mut self, at: Safepoint) {
        let gvl = at.gvl();
        self.next_sweep = 0;
        self.catch_up(at);
        self.take_last_census(at, false);
        self.flush(at, None, true);
        // A parent that waits for this process takes over its debt.
        if let Some(context) = PROCESS.current(&gvl) {
            let used = Use { at: os::now(), paid: ENGINE.ledger().paid(&context.account), process: std::process::id() };
            ENGINE.shared.channels.stamp(End::EXITING_CHILD, used);
        }
        self.outbox.events.push(&Event::Detached { at: os::now() - self.origin });
        self.release(at).close();
    }

    pub fn release(self, at: Safepoint) -> Outbox {
        self.allocations.into_iter().for_each(|allocations| allocations.release(at));
        self.census.into_iter().for_each(|taker| taker.release(at));
        self.collections.remove(at);
        self.threads.release(at.gvl());
        self.stacks.release(at.gvl());
        self.ticks.abandon();
        self.outbox
    }

    fn enter(&mut self, gvl: Gvl, thread: Thread, context: &Context) -> Path {
        let path = self.stacks.enter(gvl, thread, context.number());
        let path = if self.is_in_scheduler_hook { self.stacks.table().below_hook(path) } else { path };
        self.stacks.in_query(path, context.query.load(Relaxed), &mut self.outbox.events)
    }

    fn keep(&mut self, path: Path, pending: Pending) {
        self.pending.push((path, pending));
        if self.pending.len() >= MOST_PENDING {
            PROCESS.job.trigger();
        }
    }

    fn is_wait_in(&self, path: Path, resolved: Resolved, ledger: &Ledger) -> bool {
        !resolved.synchronizes
            && self.stacks.table().matches(path, &ledger.experiment.treatment.matcher(), State::OutsideWait)
    }

    /// From when time counts, if it does now.
    fn counts_from(&self) -> Option<Nanos> {
        let is_counting = !self.pauses.is_paused() && ENGINE.shared.status() != Status::WarmingUp;
        is_counting.then(|| self.counts_from.max(ENGINE.shared.warm_since.get()))
    }

    /// Accounts for all time so far, on every thread.
    fn catch_up(&mut self, at: Safepoint) {
        let (gvl, now) = (at.gvl(), os::now());
        ENGINE.activity.running.add(ENGINE.activity.tick(now, ENGINE.sample_period.get()).map_or(0, |tick| tick.0));
        PROCESS.current(&gvl).into_iter().for_each(|context| self.poll(at, context));
        self.sweep(at, now, 0);
        self.flush(at, None, false);
    }

    fn sweep(&mut self, at: Safepoint, now: Nanos, least: Nanos) {
        let gvl = at.gvl();
        self.next_sweep = now + SWEEP_INTERVAL;
        let mut threads = std::mem::replace(&mut self.threads, PinnedThreads::new(at));
        threads.retain(gvl, |thread| {
            let Some(context) = PROCESS.context_of(thread) else { return false };
            let is_waiting = thread != Thread::current(&gvl) && !context.fibers.is_polling();
            if let Some(time) =
                is_waiting.then(|| ENGINE.activity.take_from_waiter(&context.activity, now, least)).flatten()
            {
                self.add(gvl, thread, context, time, now);
            }
            true
        });
        std::mem::replace(&mut self.threads, threads).release(gvl);
    }

    /// Names, credits and posts all that has been gathered.
    fn flush(&mut self, at: Safepoint, context: Option<&Context>, is_last: bool) {
        let (gvl, has_new_code, counts_from) = (at.gvl(), self.stacks.table().has_unnamed(), self.counts_from());
        self.stacks.name_all(at, &mut self.outbox.events);
        context.into_iter().for_each(|context| self.credit(context, &ENGINE.ledger()));
        let mut pending = std::mem::take(&mut self.pending);
        for (path, item) in pending.drain(..) {
            if let Some(from) = counts_from
                && let Some(resolved) = self.stacks.resolve(path, &mut self.outbox.events)
            {
                self.report(resolved, item, from);
            }
        }
        (self.pending, self.credited, self.lineless) = (pending, 0, None);
        self.report_allocations(at);
        let events = &mut self.outbox.events;
        self.collections.with(gvl, |it| {
            let unfinished = it.tracker.current().copied().filter(|_| is_last);
            for collection in
                it.log.drain().chain(unfinished).filter(|it| counts_from.is_some_and(|from| it.at >= from))
            {
                events.push(&Event::Collection(Collection { at: collection.at - self.origin, ..collection }));
            }
        });
        if PROCESS.saw_ractor.load(Relaxed) && PROCESS.saw_ractor.swap(false, Relaxed) {
            events.push(&Event::Warning(RACTOR_WARNING));
        }
        self.outbox.post();
        // Code that comes and goes is pinned for two major collections at most.
        let majors = if has_new_code { self.figures.major_collections(gvl) } else { self.major_collections };
        let table = self.stacks.table();
        let is_full = table.is_full() || (self.budget.is_some() && table.path_count() > MOST_PATHS_WITHIN_BUDGET);
        if std::mem::replace(&mut self.major_collections, majors) != majors || is_full {
            self.forget_stacks(at);
        }
    }

    /// Nothing may be pending.
    fn forget_stacks(&mut self, at: Safepoint) {
        self.stacks.name_all(at, &mut self.outbox.events);
        self.resolve_origins();
        self.stacks.forget(at.gvl());
        self.outbox.events.push(&Event::Forgotten);
    }

    fn report(&mut self, Resolved { stack, synchronizes, sends, .. }: Resolved, item: Pending, from: Nanos) {
        let (events, origin) = (&mut self.outbox.events, self.origin);
        match item {
            Pending::Time { label: Label { thread, tags, .. }, mut time, at } => {
                // Neither a write nor a wait that was cut short is a round trip.
                if sends || (time.woken_by_peer && !synchronizes) {
                    time.waits = 0;
                }
                time.woken_by_peer = synchronizes || (time.woken_by_peer && self.kind == Kind::Causal);
                for part in time.parts(from - origin..at - origin) {
                    let (state, at, weight, cpu, waits) =
                        (part.state, part.at, part.weight, part.cpu, part.count as u32);
                    events.push(&Event::Sample { thread, stack, tags, state, at, weight, cpu, waits });
                }
            }
            Pending::Turn(EndedTurn { actor, ready, cause, began, ended }) => {
                events.push(&Event::Turn {
                    actor,
                    at: ended - origin,
                    held: ended - began,
                    queued: began - ready,
                    cause,
                    stack,
                });
            }
            Pending::Query { at, is_cached } => events.push(&Event::Query { stack, at: at - origin, is_cached }),
        }
    }
}
