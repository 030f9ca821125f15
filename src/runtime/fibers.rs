//! A thread, as its fibers see it: it is to them what the GVL is to threads. While one runs, the
//! thread's account is that fiber's.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::ledger::{Account, Ledger, Turnstile};
use crate::{MICROSECOND, Nanos, Tally};

/// A poll that returns sooner than this found fibers that were ready before it.
const SHORTEST_BLOCKING_POLL: Nanos = 50 * MICROSECOND;

#[derive(Default)]
pub struct FiberHost {
    pub turnstile: Turnstile,
    has_fibers: AtomicBool,
    /// A fiber has run since the turnstile was last released.
    has_worked: AtomicBool,
    is_polling: AtomicBool,
    poll_ended: Tally,
    ready_at: Tally,
}

impl FiberHost {
    pub fn has_fibers(&self) -> bool {
        self.has_fibers.load(Relaxed)
    }

    pub fn begin_wait(&self) {
        self.has_worked.store(false, Relaxed);
        self.has_fibers.store(true, Relaxed);
    }

    pub fn note_work(&self) {
        self.has_worked.store(true, Relaxed);
    }

    pub fn release(&self, ledger: &Ledger, thread: &Account, now: Nanos) {
        if self.has_worked.swap(false, Relaxed) {
            ledger.at(&self.turnstile).suspend(thread, now, false);
        }
    }

    pub fn is_polling(&self) -> bool {
        self.is_polling.load(Relaxed)
    }

    pub fn set_polling(&self, is_polling: bool) {
        self.is_polling.store(is_polling, Relaxed);
    }

    pub fn end_poll(&self, began: Nanos, now: Nanos) {
        let last = self.poll_ended.swap(now);
        self.ready_at.set(if now - began < SHORTEST_BLOCKING_POLL { last.midpoint(began) } else { now });
    }

    /// About when the fibers that the last poll found became ready.
    pub fn ready_at(&self) -> Nanos {
        self.ready_at.get()
    }
}
