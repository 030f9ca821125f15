//! Gives a thread's unsampled time to its stack, and credits it if that is in the target.

mod allocations;
mod stacks;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::{Collection, Kind, Tags};
use corkscrews_core::runtime::backoff::Backoff;
use corkscrews_core::runtime::gc_log::Log;
use corkscrews_core::runtime::labels::Labels;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::unsampled::Unsampled;
use corkscrews_core::wire::event::Event;
use corkscrews_core::{MILLISECOND, Nanos};

use super::collections::Collections;
use super::outbox::Outbox;
use super::recorder::Ticket;
use super::threads::{self, CONTEXTS, Context};
use super::{ENGINE, RACTOR_WARNING, events};
use crate::os;
use crate::vm::{Gvl, Listener, PinnedThreads, Safepoint, Thread};
use allocations::Allocations;
use stacks::Stacks;

/// Waits that go on for longer are sampled while they last, so that a kill does not lose them.
const SWEEP_INTERVAL: Nanos = 500 * MILLISECOND;

/// What a forked child carries on with.
pub struct Legacy {
    is_paused: bool,
    tags: Tags,
}

pub struct Sampler {
    pub outbox: Outbox,
    pub stacks: Stacks,
    is_paused: bool,
    kind: Kind,
    origin: Nanos,
    /// Time before this is left out: the warm-up, or a pause.
    counts_from: Nanos,
    labels: Labels,
    backoff: Backoff,
    threads: PinnedThreads,
    next_sweep: Nanos,
    collections: Listener<Collections>,
    allocations: Option<Allocations>,
}

impl Sampler {
    pub fn new(at: Safepoint, outbox: Outbox, ticket: &Ticket, others: &[Thread]) -> Self {
        let (settings, origin, gvl) = (&ticket.invitation.settings, ticket.invitation.origin, at.gvl());
        let sampler = Self {
            outbox,
            stacks: Stacks::new(at, settings.scope.clone()),
            is_paused: false,
            kind: settings.kind,
            origin,
            counts_from: origin + settings.warmup,
            labels: Labels::default(),
            backoff: Backoff::new(settings.sample_period),
            threads: PinnedThreads::new(at),
            next_sweep: os::now() + SWEEP_INTERVAL,
            collections: Collections::listen(at, Log::default(), Arc::clone(&ticket.figures), os::now),
            allocations: settings.allocations.filter(|every| *every > 0).map(|every| Allocations::listen(at, every)),
        };
        let current = Thread::current(&gvl);
        others
            .iter()
            .filter(|thread| **thread != current)
            .chain([&current])
            .for_each(|thread| sampler.enrol(gvl, *thread));
        sampler
    }

    pub fn enrol(&self, gvl: Gvl, thread: Thread) {
        if self.kind == Kind::Sample {
            self.threads.add(gvl, thread);
        }
    }

    /// For the calling thread.
    pub fn sample(&mut self, at: Safepoint, context: &Context) {
        let (mut time, began) = (ENGINE.activity.take_unsampled(&context.activity), os::now());
        let had_new_frames = context.has_new_frames.swap(false, Relaxed);
        if had_new_frames || (time.total() > 0 && self.kind != Kind::Gc) {
            let was_known = self.stacks.enter_current(at, &mut self.outbox.events);
            if had_new_frames && !time.woken_by_peer {
                self.credit_late(context, time.waiting);
            }
            if time.with_gvl() > 0 {
                self.credit(context, time.with_gvl());
            }
            if self.kind == Kind::Sample {
                context.activity.cpu.share(&mut time, began, os::thread_cpu);
            }
            self.report(context, time, began);
            // A thread back from a wait has cold caches, and a slower rate would not spare it the walk.
            if was_known && time.waiting + time.queued == 0 {
                self.watch_cost(os::now() - began);
            }
            if (context.samples.add(1) as u64).is_power_of_two() {
                self.name_thread(context, &threads::short_name(Thread::current(&at.gvl())));
            }
        }
        if began >= self.next_sweep {
            self.sweep(at, began, SWEEP_INTERVAL / 2);
        }
        self.flush(at, false);
    }

    /// Reports time at the stack that was entered last.
    pub fn report(&mut self, context: &Context, mut time: Unsampled, now: Nanos) {
        if !self.is_counting() {
            return;
        }
        let table = &self.stacks.table;
        // Neither a write nor a wait that was cut short is a round trip.
        if table.is_sending() || (time.woken_by_peer && !table.is_synchronizing()) {
            time.waits = 0;
        }
        time.woken_by_peer = table.is_synchronizing() || (time.woken_by_peer && self.kind == Kind::Causal);
        let (thread, stack, tags) = (context.number(), table.stack(), context.tags.load(Relaxed));
        for part in time.parts(self.counts_from - self.origin..now - self.origin) {
            let (state, at, weight, cpu, waits) = (part.state, part.at, part.weight, part.cpu, part.count as u32);
            self.outbox.events.push(&Event::Sample { thread, stack, tags, state, at, weight, cpu, waits });
        }
    }

    pub fn name_thread(&mut self, context: &Context, name: &str) {
        self.outbox.send(&Event::Thread { number: context.number(), name });
    }

    pub fn set_tags(&mut self, context: &Context, tags: Tags) {
        context.tags.store(self.labels.tags(tags, &mut self.outbox.events), Relaxed);
    }

    pub fn legacy(&self, gvl: Gvl) -> Legacy {
        let number = CONTEXTS.get(Thread::current(&gvl)).map_or(0, |context| context.tags.load(Relaxed));
        Legacy { is_paused: self.is_paused, tags: self.labels.tags_numbered(number) }
    }

    pub fn inherit(&mut self, gvl: Gvl, Legacy { is_paused, tags }: Legacy) {
        self.is_paused = is_paused;
        if let Some(context) = threads::current(&gvl) {
            self.set_tags(context, tags);
        }
    }

    /// Pausing a causal run would pull its baselines away from its experiments. False if nothing changes.
    pub fn set_paused(&mut self, at: Safepoint, is_paused: bool) -> bool {
        let changes = is_paused != self.is_paused && self.kind != Kind::Causal;
        if changes {
            self.catch_up(at);
            (self.is_paused, self.counts_from) = (is_paused, self.counts_from.max(os::now()));
        }
        changes
    }

    pub fn finish(mut self, at: Safepoint) {
        self.catch_up(at);
        self.flush(at, true);
        events::announce_exit(at.gvl());
        self.outbox.events.push(&Event::Detached { at: os::now() - self.origin });
        self.release(at).close();
    }

    pub fn release(self, at: Safepoint) -> Outbox {
        self.allocations.into_iter().for_each(|allocations| allocations.release(at));
        self.collections.remove(at);
        self.threads.release(at.gvl());
        self.stacks.release(at.gvl());
        self.outbox
    }

    fn is_counting(&self) -> bool {
        !self.is_paused && ENGINE.shared.status() != Status::WarmingUp
    }

    fn credit(&self, context: &Context, time: Nanos) {
        let (ledger, table) = (ENGINE.ledger(), &self.stacks.table);
        let hit = ledger.is_active() && table.runs_in(&ledger.experiment.treatment);
        ENGINE.log_sample(&ledger, table.site(), hit.then(|| ledger.credit(&context.account, time)));
    }

    /// The first wait at a line cannot be placed as it begins, since its frames have no names yet.
    fn credit_late(&self, context: &Context, time: Nanos) {
        let ledger = ENGINE.ledger();
        if ledger.is_active() && self.stacks.table.waits_in(&ledger.experiment.treatment) {
            ledger.credit(&context.account, time);
        }
    }

    fn watch_cost(&mut self, cost: Nanos) {
        if let Some(period) = self.backoff.observe(cost, &mut self.outbox.events) {
            ENGINE.set_rate(period, self.kind);
        }
    }

    /// Accounts for all time so far, on every thread.
    fn catch_up(&mut self, at: Safepoint) {
        ENGINE.activity.tick(os::now(), ENGINE.sample_period.get());
        if let Some(context) = threads::current(&at.gvl()) {
            self.sample(at, context);
        }
        self.sweep(at, os::now(), 0);
        self.outbox.post();
    }

    fn sweep(&mut self, at: Safepoint, now: Nanos, least: Nanos) {
        let gvl = at.gvl();
        self.next_sweep = now + SWEEP_INTERVAL;
        let mut threads = std::mem::replace(&mut self.threads, PinnedThreads::new(at));
        threads.retain(gvl, |thread| {
            let Some(context) = CONTEXTS.get(thread).filter(|context| context.is_followed()) else {
                return false;
            };
            let is_other = thread != Thread::current(&gvl);
            if let Some(time) =
                is_other.then(|| ENGINE.activity.take_from_waiter(&context.activity, now, least)).flatten()
            {
                self.stacks.enter(at, thread, &mut self.outbox.events);
                self.report(context, time, now);
            }
            true
        });
        std::mem::replace(&mut self.threads, threads).release(gvl);
    }

    /// Posts what the other hooks have gathered.
    fn flush(&mut self, at: Safepoint, is_last: bool) {
        let (is_counting, events) = (self.is_counting(), &mut self.outbox.events);
        self.collections.with(at.gvl(), |it| {
            let unfinished = it.tracker.current().copied().filter(|_| is_last);
            for collection in it.log.drain().chain(unfinished).filter(|it| is_counting && it.at >= self.counts_from) {
                events.push(&Event::Collection(Collection { at: collection.at - self.origin, ..collection }));
            }
        });
        self.report_allocations(at);
        if events::take_ractor_sighting() {
            self.outbox.events.push(&Event::Warning(RACTOR_WARNING));
        }
        self.outbox.post();
    }
}
