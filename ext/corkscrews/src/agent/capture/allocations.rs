//! One allocation in N. The hook cannot allocate, so the job names the class.

use corkscrews_core::recorder::{Label, Labels, Record};
use corkscrews_core::{MILLISECOND, Nanos};

use super::feed::Feed;
use crate::agent::context::Context;
use crate::agent::globals::PROCESS;
use crate::os;
use crate::vm::{Class, Gvl, Listener, PinnedClass, Pins, Safepoint, Thread};

/// One C call can allocate without end before the job runs. Past this, objects join an earlier entry.
const MOST_WAITING: usize = 1024;
const WINDOW_INTERVAL: Nanos = 500 * MILLISECOND;
/// A window closes once it has this many samples, or at the next job.
const SAMPLES_IN_WINDOW: u32 = 4;

struct Waiting {
    /// What the recorder keeps its stack under.
    serial: u32,
    class: PinnedClass,
    label: Label,
    count: u32,
}

pub struct Allocations {
    every: u32,
    random: fastrand::Rng,
    waiting: Vec<Waiting>,
    /// The feed's count of changed stacks, at the last sample.
    changes: u64,
    pins: Pins,
    listen: Listen,
    hook: Option<Listener<()>>,
    windows: Option<Windows>,
}

pub type Listen = fn(Safepoint) -> Listener<()>;

/// The hook slows every allocation, so a recording that stays on has it on only for short windows.
struct Windows {
    next: Nanos,
    samples: u32,
    /// The VM's count of objects, as far as it has been reported.
    reported: u64,
}

impl Allocations {
    pub fn new(at: Safepoint, every: u32, listen: Listen, stays_on: bool, feed: &Feed) -> Self {
        PROCESS.until_next_allocation.set(i64::from(every / 2));
        let windows = stays_on.then(|| Windows { next: 0, samples: 0, reported: feed.figures.allocated(at.gvl()) });
        let (random, pins, waiting) = (fastrand::Rng::with_seed(os::now() as u64), Pins::new(at), Vec::new());
        Self { every, random, waiting, changes: 0, pins, listen, hook: Some(listen(at)), windows }
    }

    /// With no `made`, the object does not count.
    pub fn save(&mut self, gvl: Gvl, made: Option<(&Context, Class)>, feed: &mut Feed) {
        // An uneven gap cannot fall into step with a loop.
        PROCESS.until_next_allocation.set(self.random.i64(1..2 * i64::from(self.every)));
        let Some((context, class)) = made else { return };
        let label = context.label();
        if self.waiting.len() >= MOST_WAITING {
            return self.waiting[0].count = self.waiting[0].count.saturating_add(self.every);
        }
        feed.stack(gvl, Thread::current(&gvl), context);
        let is_unmoved = std::mem::replace(&mut self.changes, feed.changes) == feed.changes;
        let last = self.waiting.last().filter(|it| is_unmoved && it.label == label).map(|it| it.serial);
        let mut here = self.waiting.iter_mut().rev().take_while(|it| Some(it.serial) == last);
        if let Some(same) = here.find(|it| it.class.is(class)) {
            same.count = same.count.saturating_add(self.every);
        } else {
            let serial = last.unwrap_or_else(|| {
                let serial = feed.next_serial();
                feed.record(Record::Keep { serial, label, at: os::now() });
                serial
            });
            self.waiting.push(Waiting { serial, class: class.pin(gvl, &self.pins), label, count: self.every });
        }
        let samples = self.windows.as_mut().map_or(0, |it| {
            it.samples += 1;
            it.samples
        });
        if self.waiting.len() > MOST_WAITING / 4 || samples == SAMPLES_IN_WINDOW {
            PROCESS.job.trigger();
        }
    }

    pub fn report(&mut self, at: Safepoint, feed: &mut Feed, labels: &mut Labels) {
        self.close_or_open_window(at, feed.figures.allocated(at.gvl()));
        if self.waiting.is_empty() {
            return;
        }
        feed.pin(at.gvl());
        for here in self.waiting.chunk_by(|one, next| one.serial == next.serial) {
            for Waiting { serial, class, count, .. } in here {
                let class = labels.class(&class.name(at), &mut feed.batch.events);
                feed.record(Record::Allocation { serial: *serial, class, count: *count });
            }
            feed.record(Record::Release { serial: here[0].serial });
        }
        self.waiting.clear();
        self.pins.clear(at.gvl());
    }

    /// When the hook is to come on, while it is off.
    pub fn next_window(&self) -> Option<Nanos> {
        self.windows.as_ref().filter(|_| self.hook.is_none()).map(|it| it.next)
    }

    pub fn release(self, at: Safepoint) {
        self.hook.into_iter().for_each(|hook| _ = hook.remove(at));
        self.pins.release(at.gvl());
    }

    /// What a window saw stands for all objects since the last that saw any.
    fn close_or_open_window(&mut self, at: Safepoint, allocated: u64) {
        let Some(windows) = &mut self.windows else { return };
        let seen: u64 = self.waiting.iter().map(|it| u64::from(it.count)).sum();
        if seen > 0 {
            let scale = (allocated - std::mem::replace(&mut windows.reported, allocated)) as f64 / seen as f64;
            self.waiting.iter_mut().for_each(|it| it.count = (f64::from(it.count) * scale) as u32);
            self.hook.take().into_iter().for_each(|hook| _ = hook.remove(at));
            (windows.next, windows.samples) =
                (os::now() + WINDOW_INTERVAL / 2 + self.random.i64(0..WINDOW_INTERVAL), 0);
        } else if self.hook.is_none() && os::now() >= windows.next {
            self.hook = Some((self.listen)(at));
        }
    }
}
