//! Who owes how much delay.
//!
//! Every execution context has a virtual clock of its own: real time less what it has `paid`. Time
//! in the target is credited as paid, and the global delay is the most that anyone was credited. A
//! context that has paid less is running ahead, and pauses until the rest catch up.
//!
//! The GVL has a clock too, that of its last holder. A context that takes the GVL starts at the
//! later of the two clocks. That one rule makes time in the queue count as paid, and hands a
//! waker's debt on to the thread that it woke.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use super::shared::SharedState;
use super::treatment::Experiment;
use crate::Nanos;
use crate::model::tuning::SMALLEST_PAUSE;

/// The books of one execution context. CRuby's scheduler orders the events of a context, so the
/// fields are atomic only because those events come from different native threads.
#[derive(Default)]
pub struct Account {
    /// The experiment that the other fields speak of.
    experiment: AtomicU64,
    paid: AtomicI64,
    /// When its wait in the target, its turn in the queue or its pause began.
    since: AtomicI64,
    in_target: AtomicBool,
    woken_by_peer: AtomicBool,
    stepping_aside: AtomicBool,
}

/// What contexts take turns to hold: for threads the GVL, and for fibers their thread.
#[derive(Default)]
pub struct Turnstile {
    /// `since` is when it was last released after real work.
    clock: Account,
    /// When it was last released at all, if only by a context stepping aside.
    released_at: AtomicI64,
}

/// Who ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waker {
    Outside,
    /// The context that held the turnstile.
    Peer,
    /// A context of any process that had paid this much.
    Stamped(Nanos),
}

/// The books of one process.
#[derive(Default)]
pub struct ProcessLedger {
    gvl: Turnstile,
    /// The experiment's id in the high half; in the low half, how many contexts wait in its target.
    target_waiters: AtomicU64,
    /// While any do, the global delay is at least this plus the saving on the clock's reading.
    target_offset: AtomicI64,
}

/// A view of the books under the experiment in force when it was made.
#[derive(Clone, Copy)]
pub struct Ledger<'a> {
    shared: &'a SharedState,
    books: &'a ProcessLedger,
    turnstile: &'a Turnstile,
    pub experiment: Experiment,
}

impl<'a> Ledger<'a> {
    pub fn new(shared: &'a SharedState, books: &'a ProcessLedger) -> Self {
        Self { shared, books, turnstile: &books.gvl, experiment: shared.experiment.get() }
    }

    /// The same books, for the fibers that share `turnstile`.
    pub fn at(self, turnstile: &'a Turnstile) -> Self {
        Self { turnstile, ..self }
    }

    pub fn is_active(&self) -> bool {
        self.experiment.treatment.is_active()
    }

    /// Until the first experiment, nobody owes anything, and turns need no books.
    pub fn has_begun(&self) -> bool {
        self.experiment.id != 0
    }

    /// Whether the delay grows with no thread running.
    pub fn has_target_waiters(&self) -> bool {
        self.is_active() && self.target_waiters(self.books.target_waiters.load(Acquire)) > 0
    }

    /// The global delay, brought up to date with the waits now in the target. Only live processes
    /// do this, so one that is killed in the target leaves nothing growing.
    pub fn delay(&self, now: Nanos) -> Nanos {
        if !self.has_target_waiters() {
            return self.shared.delay();
        }
        let offset = self.books.target_offset.load(Relaxed);
        self.shared.raise_delay_to(offset + self.experiment.treatment.saving(now))
    }

    pub fn paid(&self, account: &Account) -> Nanos {
        if account.experiment.load(Relaxed) < self.experiment.id {
            account.experiment.store(self.experiment.id, Relaxed);
            account.paid.store(self.experiment.floor, Relaxed);
            account.in_target.store(false, Relaxed);
        }
        account.paid.load(Relaxed)
    }

    /// Negative for a context that overslept.
    pub fn debt(&self, account: &Account, now: Nanos) -> Nanos {
        self.delay(now) - self.paid(account)
    }

    /// Books a pause, and returns the new total.
    pub fn pay(&self, account: &Account, time: Nanos) -> Nanos {
        let paid = self.paid(account) + time;
        account.paid.store(paid, Relaxed);
        paid
    }

    /// The context spent `time` in the target. Returns what the speedup saves it.
    pub fn credit(&self, account: &Account, time: Nanos) -> Nanos {
        let saving = self.experiment.treatment.saving(time);
        self.shared.raise_delay_to(self.pay(account, saving));
        saving
    }

    /// A new context owes what its creator does, and the creator has passed that to the GVL.
    pub fn open(&self, account: &Account) {
        self.copy(&self.turnstile.clock, account);
    }

    pub fn copy(&self, from: &Account, to: &Account) {
        self.pay(to, self.paid(from) - self.paid(to));
    }

    /// The context is about to release the GVL.
    pub fn suspend(&self, account: &Account, now: Nanos, waits_in_target: bool) {
        self.leave_target(account, now);
        self.turnstile.released_at.store(now, Relaxed);
        if account.stepping_aside.load(Relaxed) {
            return;
        }
        self.copy(account, &self.turnstile.clock);
        self.turnstile.clock.since.store(now, Relaxed);
        if waits_in_target {
            self.enter_target(account, now);
        }
    }

    /// Its wait is over, and it queues for the GVL.
    pub fn ready(&self, account: &Account, now: Nanos, waker: Waker) {
        self.leave_target(account, now);
        if let Waker::Stamped(paid) = waker {
            self.pay(account, paid.max(self.experiment.floor) - self.paid(account));
        }
        if account.stepping_aside.load(Relaxed) && self.is_active() {
            self.pay(account, now - account.since.load(Relaxed).min(now));
        }
        account.since.store(now, Relaxed);
        account.woken_by_peer.store(waker == Waker::Peer, Relaxed);
    }

    /// It has the GVL. True when it is early, and should step aside before it does any work.
    pub fn resume(&self, account: &Account, now: Nanos) -> bool {
        account.stepping_aside.store(false, Relaxed);
        if !self.is_active() {
            return false;
        }
        let gvl = &self.turnstile.clock;
        let woken_by_peer = account.woken_by_peer.load(Relaxed);
        let ready_at = account.since.load(Relaxed);
        let own_clock = ready_at - self.paid(if woken_by_peer { gvl } else { account });
        let gvl_clock = gvl.since.load(Relaxed) - self.paid(gvl);
        let released_at = self.turnstile.released_at.load(Relaxed);

        // Handing the GVL over takes time, but not in a world where it would have been free.
        let needless_handover = own_clock > gvl_clock && ready_at < released_at;
        let turn = if needless_handover { now } else { ready_at.max(released_at) };
        self.pay(account, turn - own_clock.max(gvl_clock) - self.paid(account));

        !woken_by_peer && own_clock > gvl_clock && self.debt(account, now) >= SMALLEST_PAUSE
    }

    /// The context is about to pause without the GVL. Until it is ready again its clock stands
    /// still, and so does the GVL's, which it would not have taken yet.
    pub fn step_aside(&self, account: &Account, now: Nanos) {
        account.since.store(now, Relaxed);
        account.stepping_aside.store(true, Relaxed);
    }

    /// The VM would not release the GVL after all.
    pub fn stay(&self, account: &Account) {
        account.stepping_aside.store(false, Relaxed);
    }

    /// Callers hold the GVL, so no two enter at once.
    fn enter_target(&self, account: &Account, now: Nanos) {
        let offset = self.paid(account) - self.experiment.treatment.saving(now);
        account.since.store(now, Relaxed);
        account.in_target.store(true, Relaxed);
        let waiters = &self.books.target_waiters;
        if self.target_waiters(waiters.load(Relaxed)) == 0 {
            self.books.target_offset.store(offset, Relaxed);
            waiters.store(self.experiment.id << 32 | 1, Release);
        } else {
            self.books.target_offset.fetch_max(offset, Relaxed);
            waiters.fetch_add(1, Release);
        }
    }

    fn leave_target(&self, account: &Account, now: Nanos) {
        self.paid(account);
        if !account.in_target.swap(false, Relaxed) {
            return;
        }
        if self.is_active() {
            self.credit(account, (now - account.since.load(Relaxed)).max(0));
        }
        let leave = |word| (self.target_waiters(word) > 0).then(|| word - 1);
        let _ = self.books.target_waiters.fetch_update(Release, Relaxed, leave);
    }

    fn target_waiters(&self, word: u64) -> u32 {
        if (word >> 32) as u32 == self.experiment.id as u32 { word as u32 } else { 0 }
    }
}

impl Account {
    pub fn is_stepping_aside(&self) -> bool {
        self.stepping_aside.load(Relaxed)
    }
}

impl ProcessLedger {
    /// After a fork: the threads that were waiting are gone.
    pub fn forget_waiters(&self) {
        self.target_waiters.store(0, Relaxed);
    }
}
