//! What is kept for each Ruby thread, and which threads the current recording follows.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use corkscrews_core::Nanos;
use corkscrews_core::Tally;
use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::Settings;
use corkscrews_core::runtime::activity::{Phase, ThreadActivity};
use corkscrews_core::runtime::ledger::{Account, Ledger};
use corkscrews_core::runtime::points::Cycles;
use corkscrews_core::runtime::timeslice::Turn;

use super::channels::Watched;
use super::events::Events;
use super::fibers::Host;
use super::{ENGINE, progress};
use crate::os;
use crate::vm::{Gvl, GvlCell, Hooks, Safepoint, Thread, ThreadSlot};

pub static CONTEXTS: ThreadSlot<Context> = ThreadSlot::new();

/// With the process that installed them.
static HOOKS: GvlCell<Option<(Hooks<Events>, u32)>> = GvlCell::new(None);
/// Which attachment of this process is recording, or 0.
static EPOCH: AtomicU64 = AtomicU64::new(0);
static EPOCHS: AtomicU64 = AtomicU64::new(0);
static NUMBERS: AtomicU32 = AtomicU32::new(0);
static IS_CAUSAL: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Context {
    epoch: AtomicU64,
    number: AtomicU32,
    pub account: Account,
    pub activity: ThreadActivity,
    /// It took the GVL ahead of its virtual time, and should step aside.
    pub early: AtomicBool,
    /// It took the GVL in another thread's time slice, and should give it back.
    pub out_of_turn: AtomicBool,
    /// A hook met frames that only a job can name.
    pub has_new_frames: AtomicBool,
    pub cycles: Cycles,
    pub channel: Watched,
    pub fibers: Host,
    pub tags: AtomicU32,
    pub samples: Tally,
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

    pub fn turn(&self, ledger: &Ledger, now: Nanos) -> Turn {
        Turn { experiment: ledger.experiment.id, thread: self.number(), now, paid: ledger.paid(&self.account) }
    }
}

#[inline]
pub fn is_recording() -> bool {
    EPOCH.load(Relaxed) != 0
}

pub fn is_causal() -> bool {
    is_recording() && IS_CAUSAL.load(Relaxed)
}

/// Follows the calling thread, the `others` that exist already, and all that begin from now on.
pub fn begin_epoch(at: Safepoint, settings: &Settings, others: &[Thread]) -> Result<(), magnus::Error> {
    let gvl = at.gvl();
    ENGINE.activity.reset(os::now());
    ENGINE.books.forget_waiters();
    ENGINE.set_rate(settings.sample_period, settings.kind);
    progress::forget_spans(gvl);
    NUMBERS.store(0, Relaxed);
    IS_CAUSAL.store(settings.kind == Kind::Causal, Relaxed);
    EPOCH.store(EPOCHS.fetch_add(1, Relaxed) + 1, Release);
    follow(at, Thread::current(&gvl), Phase::Running)?;
    // A thread that cannot be followed, being frozen, runs unprofiled.
    others.iter().for_each(|&thread| drop(follow(at, thread, Phase::Suspended)));
    HOOKS.with(gvl, |hooks| _ = hooks.get_or_insert_with(|| (Hooks::install(at), std::process::id())));
    Ok(())
}

/// Every hook becomes a no-op. Safe in a fork handler.
pub fn end_epoch() {
    EPOCH.store(0, Release);
}

/// A child keeps the hooks that it inherited, idle: the fork may have left their lock held.
pub fn unhook(at: Safepoint) {
    let own = HOOKS.with(at.gvl(), |hooks| hooks.take_if(|(_, pid)| *pid == std::process::id()));
    own.flatten().into_iter().for_each(|(hooks, _)| hooks.remove(at));
}

pub fn follow(at: Safepoint, thread: Thread, phase: Phase) -> Result<(), magnus::Error> {
    let context = CONTEXTS.get_or_create(at, thread)?;
    if !context.is_followed() {
        context.number.store(NUMBERS.fetch_add(1, Relaxed), Relaxed);
        context.cycles.forget();
        context.tags.store(0, Relaxed);
        context.samples.set(0);
        context.activity.cpu.start(if phase == Phase::Running { os::thread_cpu() } else { 0 }, os::now());
        ENGINE.ledger().open(&context.account);
        ENGINE.activity.admit(&context.activity, phase, os::now());
        context.epoch.store(EPOCH.load(Relaxed), Release);
    }
    Ok(())
}

pub fn current(gvl: &Gvl) -> Option<&Context> {
    CONTEXTS.get(Thread::current(gvl)).filter(|context| context.is_followed())
}

/// For the calling thread, with no call into Ruby: the kernel's 15 bytes of its name.
pub fn short_name(thread: Thread) -> String {
    if thread.is_main() { "main".into() } else { os::thread_name() }
}
