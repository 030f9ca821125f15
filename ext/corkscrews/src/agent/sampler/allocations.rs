//! One allocation in N. The hook cannot allocate, so the job names the class and the stack.

use corkscrews_core::runtime::stack_table::Path;
use corkscrews_core::wire::event::Event;

use super::Sampler;
use crate::agent::context::Label;
use crate::agent::globals::PROCESS;
use crate::os;
use crate::vm::{Class, Gvl, PinnedClass, Pins, Safepoint, Thread};

/// One C call can allocate without end before the job runs. Past this, objects join an earlier entry.
const MOST_WAITING: usize = 256;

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
}

impl Allocations {
    pub fn new(at: Safepoint, every: u32) -> Self {
        PROCESS.until_next_allocation.set(i64::from(every / 2));
        Self { every, random: fastrand::Rng::with_seed(os::now() as u64), pins: Pins::new(at), waiting: Vec::new() }
    }

    pub fn release(self, at: Safepoint) {
        self.pins.release(at.gvl());
    }
}

impl Sampler {
    /// `class` is `None` for one of the VM's own objects.
    pub fn save_allocation(&mut self, gvl: Gvl, class: Option<Class>) {
        let context = PROCESS.current(&gvl).filter(|_| self.counts_from().is_some());
        let Some(Allocations { waiting, pins, every, random }) = &mut self.allocations else { return };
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
        let Some(allocations) = self.allocations.as_mut().filter(|it| !it.waiting.is_empty()) else { return };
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
