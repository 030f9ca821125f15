//! One allocation in N. The hook cannot allocate, so it saves the stack for the job to name.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::Tally;
use corkscrews_core::wire::event::Event;

use super::Sampler;
use crate::os;
use crate::record::{job, lifecycle, threads};
use crate::vm::{self, AllocationListener, Class, Gvl, Listener, PinnedClass, Pins, Safepoint, SavedCapture};

/// One C call can allocate without end before the job runs. Past this, objects join an earlier entry.
const MOST_WAITING: usize = 256;

static UNTIL_NEXT: Tally = Tally::new(0);

struct Waiting {
    stack: SavedCapture,
    class: PinnedClass,
    thread: u32,
    tags: u32,
    count: u32,
}

pub struct Allocations {
    every: u32,
    random: fastrand::Rng,
    hook: Listener<()>,
    waiting: Vec<Waiting>,
    pins: Pins,
}

impl Allocations {
    pub fn listen(at: Safepoint, every: u32) -> Self {
        let (random, pins) = (fastrand::Rng::with_seed(os::now() as u64), Pins::new(at));
        UNTIL_NEXT.set(i64::from(every / 2));
        Self { every, random, pins, waiting: Vec::new(), hook: vm::listen_to_allocations::<Self>(at) }
    }

    pub fn release(self, at: Safepoint) {
        self.hook.remove(at);
        self.pins.release(at.gvl());
    }
}

impl AllocationListener for Allocations {
    #[inline(always)]
    fn wants_next() -> bool {
        UNTIL_NEXT.set(UNTIL_NEXT.get() - 1);
        UNTIL_NEXT.get() <= 0
    }

    fn on_allocation(gvl: Gvl, class: Class) {
        lifecycle::with_sampler(gvl, |sampler| sampler.save_allocation(gvl, class));
    }

    fn on_skipped(gvl: Gvl) {
        lifecycle::with_sampler(gvl, |sampler| sampler.allocations.as_mut().map(Self::choose_next));
    }
}

impl Allocations {
    /// An uneven gap cannot fall into step with a loop.
    fn choose_next(&mut self) {
        UNTIL_NEXT.set(self.random.i64(1..2 * i64::from(self.every)));
    }
}

impl Sampler {
    fn save_allocation(&mut self, gvl: Gvl, class: Class) {
        let context = threads::current(&gvl).filter(|_| self.is_counting());
        let Some(allocations) = &mut self.allocations else { return };
        allocations.choose_next();
        let Some(context) = context else { return };
        let (capture, Allocations { waiting, pins, every, .. }) =
            (self.stacks.buffer.capture_current(&gvl), allocations);
        let (thread, tags, is_full) = (context.number(), context.tags.load(Relaxed), waiting.len() >= MOST_WAITING);
        let is_same = |it: &Waiting| {
            it.class.is(class) && (it.thread, it.tags) == (thread, tags) && it.stack.capture() == capture
        };
        match waiting.iter().rposition(is_same).or(is_full.then_some(0)) {
            Some(index) => waiting[index].count = waiting[index].count.saturating_add(*every),
            None => waiting.push(Waiting {
                stack: capture.save(gvl, pins),
                class: class.pin(gvl, pins),
                thread,
                tags,
                count: *every,
            }),
        }
        if waiting.len() > MOST_WAITING / 16 {
            job::trigger();
        }
    }

    pub(super) fn report_allocations(&mut self, at: Safepoint) {
        let Some(allocations) = self.allocations.as_mut().filter(|it| !it.waiting.is_empty()) else {
            return;
        };
        let (events, now) = (&mut self.outbox.events, os::now() - self.origin);
        for Waiting { stack, class, thread, tags, count } in allocations.waiting.drain(..) {
            self.stacks.enter_saved(at, &stack.capture(), events);
            let class = self.labels.class(class.name(at), events);
            events.push(&Event::Allocation { thread, stack: self.stacks.table.stack(), tags, class, at: now, count });
        }
        allocations.pins.clear(at.gvl());
    }
}
