//! Makes a thread really lose the time that it owes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::Nanos;
use corkscrews_core::model::tuning::{LONGEST_PAUSE_WITH_GVL, PAUSE_SLICE, SMALLEST_PAUSE, TIMER_SLACK};
use corkscrews_core::runtime::ledger::{Account, Ledger};

use super::context::Context;
use super::globals::{ENGINE, PROCESS};
use crate::os;
use crate::vm::{self, Safepoint};

/// Returns how long it has paused with the GVL, if it has.
pub(super) fn pay_due(at: Safepoint, context: &Context) -> Option<Nanos> {
    let (ledger, account) = (ENGINE.ledger(), &context.account);
    let (early, out_of_turn) = (context.early.swap(false, Relaxed), context.out_of_turn.swap(false, Relaxed));
    if !ledger.is_active() || (context.fibers.has_fibers() && vm::is_between_fibers(at.gvl())) {
        return None;
    }
    if out_of_turn {
        // To the back of the queue. It is asked again when it has the GVL.
        if step_aside(at, &ledger, account, Nanos::MAX).is_none() {
            retry(&context.out_of_turn);
        }
        return None;
    }
    if ENGINE.timeslice.take_if_over(context.turn(&ledger, os::now())) {
        vm::without_gvl(at, |_| {});
        return None;
    }
    if ledger.debt(account, os::now()) < SMALLEST_PAUSE {
        return None;
    }
    if !early {
        return Some(pause_with_gvl(&ledger, account));
    }
    // It is back from an outside wait, and other threads must be free to run meanwhile.
    if let Some(paused) = step_aside(at, &ledger, account, SMALLEST_PAUSE) {
        ENGINE.log_settlement(paused);
    } else {
        retry(&context.early);
    }
    None
}

/// An interrupt comes first. The VM handles it, and then runs the job again.
fn retry(reason: &AtomicBool) {
    reason.store(true, Relaxed);
    PROCESS.job.trigger();
}

/// Pays the whole debt now, and returns the time paused. An interrupt cuts it short, and with one
/// pending already this returns `None`.
pub fn settle(at: Safepoint, context: &Context) -> Option<Nanos> {
    let (ledger, account) = (ENGINE.ledger(), &context.account);
    let debt = ledger.debt(account, os::now());
    if debt <= 0 {
        return Some(0);
    }
    let before = ledger.paid(account);
    let paid = step_aside(at, &ledger, account, 1)?.min(debt);
    // During an experiment, the thread hooks have booked it already.
    ledger.pay(account, (before + paid - ledger.paid(account)).max(0));
    ENGINE.log_settlement(paid);
    Some(paid)
}

/// The debt is the GVL's: no queued thread may run in its place.
fn pause_with_gvl(ledger: &Ledger, account: &Account) -> Nanos {
    let mut paused = 0;
    ENGINE.activity.interrupt(|| {
        let began = os::now();
        paused = sleep_off(ledger, account, began, SMALLEST_PAUSE, |paused| paused >= LONGEST_PAUSE_WITH_GVL);
        ledger.pay(account, paused);
        ENGINE.log_settlement(paused);
        began + paused
    });
    paused
}

/// `None` if the VM would not release the GVL.
fn step_aside(at: Safepoint, ledger: &Ledger, account: &Account, smallest: Nanos) -> Option<Nanos> {
    let (began, mut paused) = (os::now(), 0);
    ledger.step_aside(account, began);
    let released = vm::without_gvl(at, |interrupted: &AtomicBool| {
        paused = sleep_off(ledger, account, began, smallest, |_| interrupted.load(Relaxed));
    });
    ledger.stay(account);
    released.then_some(paused)
}

/// Sleeps until less than `smallest` is owed, as the debt may grow meanwhile. Returns the time since `began`.
fn sleep_off(
    ledger: &Ledger,
    account: &Account,
    began: Nanos,
    smallest: Nanos,
    give_up: impl Fn(Nanos) -> bool,
) -> Nanos {
    loop {
        let now = os::now();
        let (paused, superseded) = (now - began, ENGINE.shared.experiment.get() != ledger.experiment);
        let debt = if superseded { 0 } else { ledger.debt(account, now) - paused };
        if debt < smallest || give_up(paused) {
            return paused;
        }
        std::thread::sleep(os::duration((debt - TIMER_SLACK).clamp(1, PAUSE_SLICE)));
    }
}
