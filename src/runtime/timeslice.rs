//! CRuby preempts a thread after 100 ms of real time. A thread that was credited or paused
//! meanwhile has had less virtual time than that, so it gets the GVL back for the rest.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::Tally;
use crate::{MILLISECOND, Nanos, SECOND};

const SLICE: Nanos = 100 * MILLISECOND;
/// A shorter turn ended by the thread's own choice.
const SHORTEST_PREEMPTED: Nanos = 90 * MILLISECOND;
const SMALLEST_REMAINDER: Nanos = 2 * MILLISECOND;
/// Near a speedup of 100% the remainder never passes, and other threads must not starve.
const LONGEST_RESERVATION: Nanos = SECOND;

/// A thread, and its clocks now.
#[derive(Clone, Copy)]
pub struct Turn {
    pub experiment: u64,
    pub thread: u32,
    pub now: Nanos,
    pub paid: Nanos,
}

#[derive(Default)]
pub struct Timeslice {
    began: Tally,
    paid_then: Tally,
    /// The experiment's id in the high half, and in the low half the thread that is owed time. Or 0.
    reservation: AtomicU64,
    /// A preempted thread is ready again before any other has run.
    is_confirmed: AtomicBool,
    until_virtual: Tally,
    until_real: Tally,
}

impl Turn {
    fn claim(&self) -> u64 {
        self.experiment << 32 | u64::from(self.thread)
    }
}

impl Timeslice {
    /// `floor` is what everyone had paid when the experiment began.
    pub fn suspend(&self, turn: Turn, floor: Nanos, may_be_preempted: bool) {
        let length = turn.now - self.began.get();
        let was_preempted = may_be_preempted && length >= SHORTEST_PREEMPTED;
        self.is_confirmed.store(false, Relaxed);
        if self.reservation.load(Relaxed) == turn.claim() {
            if !was_preempted || self.is_used_up(turn) {
                self.reservation.store(0, Relaxed);
            }
            return;
        }
        let lost = turn.paid - self.paid_then.get().max(floor);
        let remainder =
            if was_preempted { (lost as f64 * length.min(SLICE) as f64 / length as f64) as Nanos } else { 0 };
        self.until_virtual.set(turn.now - turn.paid + remainder);
        self.until_real.set(turn.now + LONGEST_RESERVATION);
        self.reservation.store(if remainder >= SMALLEST_REMAINDER { turn.claim() } else { 0 }, Relaxed);
    }

    pub fn ready(&self, turn: Turn) {
        if self.reservation.load(Relaxed) == turn.claim() {
            self.is_confirmed.store(true, Relaxed);
        }
    }

    /// True if the thread has to give the GVL back, since another is owed it.
    pub fn resume(&self, turn: Turn) -> bool {
        let reservation = self.reservation.load(Relaxed);
        let holds =
            reservation >> 32 == turn.experiment && self.is_confirmed.load(Relaxed) && turn.now < self.until_real.get();
        if !holds {
            self.reservation.store(0, Relaxed);
        }
        self.began.set(turn.now);
        self.paid_then.set(turn.paid);
        holds && reservation != 0 && reservation != turn.claim()
    }

    /// True, once, when the thread has had what it was owed and has to let the others run.
    pub fn take_if_over(&self, turn: Turn) -> bool {
        let is_over = self.reservation.load(Relaxed) == turn.claim() && self.is_used_up(turn);
        if is_over {
            self.reservation.store(0, Relaxed);
            self.began.set(turn.now);
        }
        is_over
    }

    fn is_used_up(&self, turn: Turn) -> bool {
        turn.now - turn.paid >= self.until_virtual.get() || turn.now >= self.until_real.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(thread: u32, now: Nanos, paid: Nanos) -> Turn {
        Turn { experiment: 1, thread, now: now * MILLISECOND, paid: paid * MILLISECOND }
    }

    #[test]
    fn a_slice_lasts_as_long_in_virtual_time() {
        let slice = Timeslice::default();
        slice.resume(turn(1, 0, 0));
        slice.suspend(turn(1, 100, 25), 0, true);
        slice.ready(turn(1, 100, 25));
        assert!(slice.resume(turn(2, 100, 25)));
        assert!(!slice.resume(turn(1, 100, 25)));
        assert!(!slice.take_if_over(turn(1, 132, 33)));
        assert!(slice.take_if_over(turn(1, 134, 34)));
        slice.suspend(turn(1, 134, 34), 0, true);
        slice.ready(turn(1, 134, 34));
        assert!(!slice.resume(turn(2, 134, 34)));
    }

    #[test]
    fn a_thread_that_went_to_wait_is_owed_nothing() {
        let slice = Timeslice::default();
        slice.resume(turn(1, 0, 0));
        slice.suspend(turn(1, 100, 50), 0, true);
        assert!(!slice.resume(turn(2, 100, 50)));
    }
}
