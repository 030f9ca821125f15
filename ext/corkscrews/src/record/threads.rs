//! What is kept for each Ruby thread, and which threads the current recording follows.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use corkscrews_core::causal::ledger::Account;
use corkscrews_core::causal::points::Cycles;
use corkscrews_core::sample::activity::{Phase, ThreadActivity};

use super::ENGINE;
use crate::os;
use crate::vm::{Gvl, Safepoint, Thread, ThreadSlot};

pub static CONTEXTS: ThreadSlot<Context> = ThreadSlot::new();

/// Which attachment of this process is recording, or 0.
static EPOCH: AtomicU64 = AtomicU64::new(0);
static EPOCHS: AtomicU64 = AtomicU64::new(0);
static NUMBERS: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub struct Context {
    epoch: AtomicU64,
    number: AtomicU32,
    pub account: Account,
    pub activity: ThreadActivity,
    /// It took the GVL ahead of its virtual time, and should step aside.
    pub early: AtomicBool,
    /// A hook met frames that only a job can name.
    pub has_new_frames: AtomicBool,
    pub ending: AtomicBool,
    pub cycles: Cycles,
}

impl Context {
    pub fn is_followed(&self) -> bool {
        let epoch = EPOCH.load(Acquire);
        epoch != 0 && self.epoch.load(Acquire) == epoch
    }

    pub fn unfollow(&self) {
        self.epoch.store(0, Release);
    }

    pub fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }
}

#[inline]
pub fn is_recording() -> bool {
    EPOCH.load(Relaxed) != 0
}

pub fn begin_epoch() {
    ENGINE.activity.reset();
    ENGINE.books.forget_waiters();
    NUMBERS.store(0, Relaxed);
    EPOCH.store(EPOCHS.fetch_add(1, Relaxed) + 1, Release);
}

/// Every hook becomes a no-op. Safe in a fork handler.
pub fn end_epoch() {
    EPOCH.store(0, Release);
}

pub fn follow(at: Safepoint, thread: Thread, phase: Phase) -> Result<(), magnus::Error> {
    let context = CONTEXTS.get_or_create(at, thread)?;
    if !context.is_followed() {
        context.number.store(NUMBERS.fetch_add(1, Relaxed), Relaxed);
        context.cycles.forget();
        ENGINE.ledger().open(&context.account);
        ENGINE.activity.admit(&context.activity, phase, os::now());
        context.epoch.store(EPOCH.load(Relaxed), Release);
    }
    Ok(())
}

pub fn current(gvl: &Gvl) -> Option<&Context> {
    CONTEXTS.get(Thread::current(gvl)).filter(|context| context.is_followed())
}
