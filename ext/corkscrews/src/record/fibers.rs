//! Accounts for fibers. A scheduler merges their waits into one poll, so Ruby reports each wait,
//! and the thread is to its fibers what the GVL is to threads.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::Tally;
use corkscrews_core::runtime::ledger::{Account, Ledger, Turnstile, Waker};
use corkscrews_core::runtime::unsampled::Unsampled;
use corkscrews_core::{MICROSECOND, Nanos};

use super::threads::{self, Context};
use super::{ENGINE, events, lifecycle};
use crate::os;
use crate::vm::{self, Gvl, Safepoint, Thread};

/// A poll that returns sooner than this found fibers that were ready before it.
const SHORTEST_BLOCKING_POLL: Nanos = 50 * MICROSECOND;

/// A thread, as its fibers see it. While one runs, the thread's account is that fiber's.
#[derive(Default)]
pub struct Host {
    turnstile: Turnstile,
    has_fibers: AtomicBool,
    /// A fiber has run since the turnstile was last released.
    has_worked: AtomicBool,
    pub is_polling: AtomicBool,
    poll_ended: Tally,
    /// About when the fibers that the last poll found became ready.
    ready_at: Tally,
}

impl Host {
    pub fn is_between_fibers(&self, gvl: Gvl) -> bool {
        self.has_fibers.load(Relaxed) && vm::is_between_fibers(gvl)
    }

    pub fn release(&self, ledger: &Ledger, thread: &Account, now: Nanos) {
        if self.has_worked.swap(false, Relaxed) {
            ledger.at(&self.turnstile).suspend(thread, now, false);
        }
    }

    pub fn end_poll(&self, began: Nanos, now: Nanos) {
        let last = self.poll_ended.swap(now);
        self.ready_at.set(if now - began < SHORTEST_BLOCKING_POLL { last.midpoint(began) } else { now });
    }
}

pub struct FiberWait {
    account: Account,
    began: Nanos,
}

impl FiberWait {
    pub fn begin(at: Safepoint) -> Option<Self> {
        let (gvl, ledger) = (at.gvl(), ENGINE.ledger());
        let context = threads::current(&gvl).filter(|_| threads::is_causal() && !vm::is_between_fibers(gvl))?;
        let in_target = events::waits_in_target(gvl, Thread::current(&gvl), context, &ledger);
        if context.has_new_frames.load(Relaxed) {
            lifecycle::with_sampler(gvl, |sampler| sampler.sample(at, context));
        }
        let wait = Self { account: Account::default(), began: os::now() };
        context.fibers.has_fibers.store(true, Relaxed);
        context.fibers.has_worked.store(false, Relaxed);
        ledger.copy(&context.account, &wait.account);
        ledger.at(&context.fibers.turnstile).suspend(&wait.account, wait.began, in_target);
        Some(wait)
    }

    /// Returns how long the fiber should sleep before it asks again, if it is early. `length` is
    /// that of a sleep.
    pub fn wake(&self, at: Safepoint, by_peer: bool, length: Option<Nanos>, may_pause: bool) -> Option<Nanos> {
        let gvl = at.gvl();
        let (context, now, account) = (threads::current(&gvl)?, os::now(), &self.account);
        let (host, of_threads) = (&context.fibers, ENGINE.ledger());
        let ledger = of_threads.at(&host.turnstile);
        host.release(&of_threads, &context.account, now);
        if account.is_stepping_aside() {
            ledger.ready(account, now, Waker::Outside);
        } else {
            let due = length.map(|length| self.began.saturating_add(length));
            let by_peer = by_peer || due.is_some_and(|due| now < due);
            let ready_at = due.unwrap_or(host.ready_at.get()).clamp(self.began, now);
            ledger.ready(account, ready_at, if by_peer { Waker::Peer } else { Waker::Outside });
            self.report(at, context, ready_at, by_peer);
        }
        if ledger.resume(account, now) && may_pause {
            ledger.step_aside(account, now);
            ledger.suspend(account, now, false);
            return Some(ledger.debt(account, now));
        }
        ledger.copy(account, &context.account);
        host.has_worked.store(true, Relaxed);
        None
    }

    fn report(&self, at: Safepoint, context: &Context, ready_at: Nanos, woken_by_peer: bool) {
        let (waiting, waits) = ENGINE.activity.weigh_wait(self.began, ready_at);
        if waiting > 0 {
            lifecycle::with_sampler(at.gvl(), |sampler| {
                sampler.stacks.enter_current(at, &mut sampler.outbox.events);
                sampler.report(
                    context,
                    Unsampled { waiting, waits: waits as u32, woken_by_peer, ..Unsampled::default() },
                    ready_at,
                );
            });
        }
    }
}
