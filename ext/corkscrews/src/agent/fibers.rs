//! The waits of fibers. A scheduler merges them into one poll, so Ruby reports each one.

use corkscrews_core::model::schedule::Cause;
use corkscrews_core::model::units::IntervalKind;
use corkscrews_core::recorder::Timed;
use corkscrews_core::runtime::ledger::{Account, Waker};
use corkscrews_core::runtime::unsampled::Unsampled;
use corkscrews_core::{Nanos, Tally};

use super::attachment::with_capture;
use super::context::{Context, OpenQuery};
use super::globals::{ENGINE, PROCESS};
use super::hooks;
use crate::os;
use crate::vm::{self, Gvl, Safepoint, Thread};

pub struct FiberWait {
    account: Account,
    began: Nanos,
    actor: u32,
    queries: [OpenQuery; 4],
    /// Those of its request, which the requests of other fibers must not take.
    counts: [i64; 4],
}

/// The time in a trace point on one of the scheduler's methods.
struct Hook(Gvl);

impl Hook {
    fn enter(gvl: Gvl) -> Self {
        with_capture(gvl, |capture| capture.feed.is_in_trace_point = true);
        Self(gvl)
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        with_capture(self.0, |capture| capture.feed.is_in_trace_point = false);
    }
}

impl FiberWait {
    pub fn begin(at: Safepoint) -> Option<Self> {
        let (gvl, ledger) = (at.gvl(), ENGINE.ledger());
        let context = PROCESS.current(&gvl).filter(|_| !vm::is_between_fibers(gvl))?;
        let _hook = Hook::enter(gvl);
        let in_target = hooks::waits_in_target(gvl, context, &ledger);
        let began = os::now();
        let turn = context.turn.end(began, || Some(PROCESS.next_number()))?;
        with_capture(gvl, |capture| {
            capture.schedule.end_turn(gvl, context, turn, None, &mut capture.feed);
            capture.count_own_objects(gvl, context);
        });
        context.turn.leave_actor();
        context.turn.begin(began);
        let (queries, counts) = (context.open_queries.take(), context.counts().map(Tally::take));
        context.fibers.begin_wait();
        PROCESS.running.relabel(context);
        let wait = Self { account: Account::default(), began, actor: turn.actor, queries, counts };
        ledger.copy(&context.account, &wait.account);
        ledger.at(&context.fibers.turnstile).suspend(&wait.account, began, in_target);
        Some(wait)
    }

    /// Returns how long the fiber should sleep before it asks again, if it is early. `length` is
    /// that of a sleep, and `has_switched` says that the scheduler left the fiber meanwhile.
    pub fn wake(
        &self,
        at: Safepoint,
        by_peer: bool,
        length: Option<Nanos>,
        has_switched: bool,
        may_pause: bool,
    ) -> Option<Nanos> {
        let gvl = at.gvl();
        let (context, now, account) = (PROCESS.current(&gvl)?, os::now(), &self.account);
        let _hook = Hook::enter(gvl);
        let (host, of_threads) = (&context.fibers, ENGINE.ledger());
        let ledger = of_threads.at(&host.turnstile);
        host.release(&of_threads, &context.account, now);
        // The fiber before it has ended, with no wait to say so.
        if let Some(turn) = context.turn.end(now, || None) {
            with_capture(gvl, |capture| capture.schedule.end_turn(gvl, context, turn, None, &mut capture.feed));
        }
        context.open_queries.set(self.queries);
        if account.is_stepping_aside() {
            ledger.ready(account, now, Waker::Outside);
        } else {
            let due = length.map(|length| self.began.saturating_add(length));
            let by_peer = by_peer || due.is_some_and(|due| now < due);
            let ready_at = if has_switched { due.unwrap_or(host.ready_at()).clamp(self.began, now) } else { now };
            ledger.ready(account, ready_at, if by_peer { Waker::Peer } else { Waker::Outside });
            let (ready_at, cause) = if by_peer { (now, Cause::Peer { ago: 1 }) } else { (ready_at, Cause::Outside) };
            context.turn.ready(ready_at, cause);
            self.report(gvl, context, ready_at, by_peer);
        }
        if ledger.resume(account, now) && may_pause && has_switched {
            ledger.step_aside(account, now);
            ledger.suspend(account, now, false);
            context.turn.leave_actor();
            return Some(ledger.debt(account, now));
        }
        ledger.copy(account, &context.account);
        context.counts().into_iter().zip(self.counts).for_each(|(tally, count)| _ = tally.add(count));
        host.note_work();
        context.turn.enter_actor(self.actor, now);
        PROCESS.running.relabel(context);
        None
    }

    fn report(&self, gvl: Gvl, context: &Context, ready_at: Nanos, woken_by_peer: bool) {
        let (waiting, waits) = ENGINE.activity.weigh_wait(self.began, ready_at);
        let time = Unsampled { waiting, waits: waits as u32, woken_by_peer, ..Unsampled::default() };
        with_capture(gvl, |capture| {
            capture.add_time(gvl, Thread::current(&gvl), context, time, ready_at);
            capture.add_interval(
                gvl,
                context,
                Timed { kind: IntervalKind::Wait, actor: self.actor, began: self.began, ended: ready_at },
            );
        });
    }
}
