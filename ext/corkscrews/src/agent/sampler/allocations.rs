//! One allocation in N. The hook cannot allocate, so the job names the class and the stack.

use corkscrews_core::runtime::stack_table::Path;
use corkscrews_core::wire::event::Event;
use corkscrews_core::{MILLISECOND, Nanos};

use super::Sampler;
use crate::agent::context::Label;
use crate::agent::globals::PROCESS;
use crate::os;
use crate::vm::{Class, Gvl, Listener, PinnedClass, Pins, Safepoint, Thread};

/// One C call can allocate without end before the job runs. Past this, objects join an earlier entry.
const MOST_WAITING: usize = 256;
const GLIMPSE_INTERVAL: Nanos = 500 * MILLISECOND;

struct Waiting {
    path: Path,
    class: PinnedClass,
    label: Label,
    count: u32,
}

pub struct Allocations {
    every: u32,
    random: fastrand::Rng,
    waiting: Vec<Waiting>,
    pins: Pins,
    listen: Listen,
    hook: Option<Listener<()>>,
    glimpses: Option<Glimpses>,
}

pub type Listen = fn(Safepoint) -> Listener<()>;

/// The hook slows every allocation, so within a budget it is on only from one job to the next, now and then.
struct Glimpses {
    next: Nanos,
    /// The VM's count of objects, as far as it has been reported.
    reported: u64,
}

impl Allocations {
    /// What a glimpse saw stands for all objects since the last that saw any.
    fn end_or_begin_glimpse(&mut self, at: Safepoint, allocated: u64) {
        let Some(glimpses) = &mut self.glimpses else { return };
        let seen: u64 = self.waiting.iter().map(|it| u64::from(it.count)).sum();
        if seen > 0 {
            let scale = (allocated - std::mem::replace(&mut glimpses.reported, allocated)) as f64 / seen as f64;
            self.waiting.iter_mut().for_each(|it| it.count = (f64::from(it.count) * scale) as u32);
            self.hook.take().into_iter().for_each(|hook| _ = hook.remove(at));
            glimpses.next = os::now() + GLIMPSE_INTERVAL / 2 + self.random.i64(0..GLIMPSE_INTERVAL);
        } else if self.hook.is_none() && os::now() >= glimpses.next {
            self.hook = Some((self.listen)(at));
        }
    }

    pub fn release(self, at: Safepoint) {
        self.hook.into_iter().for_each(|hook| _ = hook.remove(at));
        self.pins.release(at.gvl());
    }
}

impl Sampler {
    pub fn sample_allocations(&mut self, at: Safepoint, every: u32, listen: Listen) {
        PROCESS.until_next_allocation.set(i64::from(every / 2));
        let glimpses = self.budget.as_ref().map(|_| Glimpses { next: 0, reported: self.figures.allocated(at.gvl()) });
        let (random, pins, waiting) = (fastrand::Rng::with_seed(os::now() as u64), Pins::new(at), Vec::new());
        self.allocations = Some(Allocations { every, random, waiting, pins, listen, hook: Some(listen(at)), glimpses });
    }

    /// `class` is `None` for one of the VM's own objects.
    pub fn save_allocation(&mut self, gvl: Gvl, class: Option<Class>) {
        let context = PROCESS.current(&gvl).filter(|_| self.counts_from().is_some());
        let Some(Allocations { waiting, pins, every, random, .. }) = &mut self.allocations else { return };
        // An uneven gap cannot fall into step with a loop.
        PROCESS.until_next_allocation.set(random.i64(1..2 * i64::from(*every)));
        let (Some(context), Some(class)) = (context, class) else { return };
        let (path, label) = (self.stacks.enter(gvl, Thread::current(&gvl), context.number()), context.label());
        let same = waiting.iter().rposition(|it| it.class.is(class) && (it.path, it.label) == (path, label));
        match same.or((waiting.len() >= MOST_WAITING).then_some(0)) {
            Some(index) => waiting[index].count = waiting[index].count.saturating_add(*every),
            None => waiting.push(Waiting { path, class: class.pin(gvl, pins), label, count: *every }),
        }
        if waiting.len() > MOST_WAITING / 4 {
            PROCESS.job.trigger();
        }
    }

    /// The profiler's own objects are left out.
    pub(super) fn report_allocations(&mut self, at: Safepoint) {
        let Some(allocations) = &mut self.allocations else { return };
        allocations.end_or_begin_glimpse(at, self.figures.allocated(at.gvl()));
        if allocations.waiting.is_empty() {
            return;
        }
        let (events, now) = (&mut self.outbox.events, os::now() - self.origin);
        for Waiting { path, class, label: Label { thread, tags, .. }, count } in allocations.waiting.drain(..) {
            if let Some(resolved) = self.stacks.resolve(path, events).filter(|it| !it.is_own) {
                let class = self.labels.class(&class.name(at), events);
                events.push(&Event::Allocation { thread, stack: resolved.stack, tags, class, at: now, count });
            }
        }
        allocations.pins.clear(at.gvl());
    }
}
