//! The living threads, so that a long wait is sampled while it lasts.

use corkscrews_core::Nanos;
use corkscrews_core::recorder::Record;

use super::feed::Feed;
use crate::agent::globals::{ENGINE, PROCESS};
use crate::vm::{Gvl, PinnedThreads, Safepoint, Thread};

pub struct Waiters {
    threads: PinnedThreads,
}

impl Waiters {
    pub fn new(at: Safepoint) -> Self {
        Self { threads: PinnedThreads::new(at) }
    }

    pub fn add(&mut self, gvl: Gvl, thread: Thread) {
        self.threads.add(gvl, thread);
    }

    /// One that has ended keeps its stack and its result for as long as it is pinned.
    pub fn remove(&mut self, gvl: Gvl, thread: Thread) {
        self.threads.remove(gvl, thread);
    }

    /// Records each wait that has lasted `least`, up to `now`.
    pub fn sweep(&mut self, gvl: Gvl, now: Nanos, least: Nanos, feed: &mut Feed) {
        self.threads.retain(gvl, |thread| {
            let Some(context) = PROCESS.context_of(thread) else { return false };
            // An experiment credits a wait whole, when it is over.
            let is_waiting =
                thread != Thread::current(&gvl) && !context.fibers.is_polling() && !ENGINE.ledger().is_active();
            let time = is_waiting.then(|| ENGINE.activity.take_from_waiter(&context.activity, now, least)).flatten();
            if let Some(time) = time.filter(|time| time.total() > 0) {
                feed.stack(gvl, thread, context);
                feed.record(Record::Time { label: context.label(), time, at: now, is_uncredited: false });
            }
            true
        });
    }

    pub fn release(self, gvl: Gvl) {
        self.threads.release(gvl);
    }
}
