//! A shadow of each fiber's stack, which turns the VM's events into balanced steps.
//!
//! The VM omits returns after a stack overflow and in abandoned fibers, and reports returns from
//! calls that began before the trace. So events are matched by where their frame is on the VM's
//! stack, which grows downwards, and a return needs no identity.

use rustc_hash::FxHashMap;

use crate::wire::event::{Event, EventBuffer};
use crate::wire::mailbox::Words;
use crate::wire::patient::PatientSender;
use crate::wire::step::Step;

/// A C call is announced from its caller's frame, so it gets an address just below that.
const BELOW_FOR_C: u64 = 1;
const BELOW_FOR_SECTION: u64 = 2;

#[derive(Default)]
struct Fiber {
    thread: u32,
    number: u32,
    /// The addresses of its open calls, and the frames of those in C.
    open: Vec<u64>,
    in_c: Vec<u32>,
}

pub struct Shadow<M> {
    sender: PatientSender<M>,
    /// The clock's reading at the last step.
    last: u64,
    current: Fiber,
    /// The VM's address for the current fiber, or 0 before the first switch.
    context: u64,
    others: FxHashMap<u64, Fiber>,
    fibers: u32,
}

impl<M: Words> Shadow<M> {
    pub fn new(sender: PatientSender<M>, now: u64) -> Self {
        let (current, others) = Default::default();
        Self { sender, last: now, current, context: 0, others, fibers: 0 }
    }

    /// For a clock of each thread's own: sets the reading that the next step counts from, and
    /// returns the one before.
    pub fn swap_reading(&mut self, reading: u64) -> u64 {
        std::mem::replace(&mut self.last, reading)
    }

    /// For the usual call, with no function call and no panic. False if `call` has to take it.
    #[inline(always)]
    pub fn try_call(&mut self, address: u64, frame: u32, now: u64) -> bool {
        let (open, ticks) = (&mut self.current.open, now.wrapping_sub(self.last));
        let is_usual = open.last().is_some_and(|top| *top > address) && open.len() != open.capacity();
        is_usual
            && self.sender.try_step(
                ticks,
                Some(frame),
                #[inline(always)]
                || {
                    open.push(address);
                    self.last = now;
                },
            )
    }

    /// Likewise, before `leave`.
    #[inline(always)]
    pub fn try_leave(&mut self, address: u64, now: u64) -> bool {
        let (open, ticks) = (&mut self.current.open, now.wrapping_sub(self.last));
        open.last().is_some_and(|top| *top == address)
            && self.sender.try_step(ticks, None, || {
                open.pop();
                self.last = now;
            })
    }

    pub fn call(&mut self, address: u64, frame: u32, now: u64) {
        self.leave(address, now);
        self.current.open.push(address);
        self.send(now, Step::Call(frame));
    }

    pub fn leave(&mut self, address: u64, now: u64) {
        self.unwind_to(address + 1, now);
    }

    pub fn call_c(&mut self, caller: u64, frame: u32, now: u64) {
        self.call(caller - BELOW_FOR_C, frame, now);
        self.current.in_c.push(frame);
    }

    /// `address` is the caller's or, when an exception passes through, the C frame's own.
    pub fn leave_c(&mut self, address: u64, frame: u32, now: u64) {
        self.unwind_to(address - BELOW_FOR_C, now);
        if self.current.open.last().is_some_and(is_in_c) && self.current.in_c.last() == Some(&frame) {
            self.pop(now);
        }
    }

    /// A section ends with the method that it began in, if not before.
    pub fn begin_section(&mut self, frame: u32, now: u64) {
        let above = self.current.open.last().map_or(1 << 63, |top| *top);
        // Nested sections share an address, so that any number of them fits between two frames.
        let address = (above + BELOW_FOR_SECTION) / 8 * 8 - BELOW_FOR_SECTION;
        self.current.open.push(address);
        self.send(now, Step::Call(frame));
    }

    pub fn end_section(&mut self, now: u64) {
        let is_section = |open: &u64| (open + BELOW_FOR_SECTION).is_multiple_of(8);
        let index = self.current.open.iter().rposition(is_section).unwrap_or(usize::MAX);
        while self.current.open.len() > index {
            self.pop(now);
        }
    }

    /// `is_new` says that the fiber has just begun, so that any other at its address is dead.
    pub fn switch(&mut self, context: u64, thread: u32, is_new: bool, now: u64) {
        if context != self.context {
            let next = self.others.remove(&context).unwrap_or_default();
            let previous = std::mem::replace(&mut self.current, next);
            self.others.insert(std::mem::replace(&mut self.context, context), previous);
        }
        if is_new || self.current.number == 0 || self.current.thread != thread {
            if !self.current.open.is_empty() {
                // At no cost in time, and its thread goes back to the fiber that it was running.
                self.send(now, Step::Switch { thread: u32::MAX, fiber: self.current.number });
                self.unwind_to(u64::MAX, now);
            }
            self.fibers += 1;
            (self.current.thread, self.current.number) = (thread, self.fibers);
        }
        self.mark_time(now);
    }

    /// Brings the trace's clock up to `now`.
    pub fn mark_time(&mut self, now: u64) {
        if self.context != 0 {
            self.send(now, Step::Switch { thread: self.current.thread, fiber: self.current.number });
        }
    }

    pub fn announce(&mut self, event: &Event) {
        let mut events = EventBuffer::default();
        events.push(event);
        self.sender.post(events.bytes());
    }

    /// False if some of it was never sent.
    pub fn close(self) -> bool {
        self.sender.close()
    }

    /// Ends every call below `address`.
    fn unwind_to(&mut self, address: u64, now: u64) {
        while self.current.open.last().is_some_and(|top| *top < address) {
            self.pop(now);
        }
    }

    fn pop(&mut self, now: u64) {
        if self.current.open.pop().as_ref().is_some_and(is_in_c) {
            self.current.in_c.pop();
        }
        self.send(now, Step::Return);
    }

    fn send(&mut self, now: u64, step: Step) {
        // Two cores' counters can differ by a few ticks.
        let ticks = now.saturating_sub(self.last);
        self.last += ticks;
        self.sender.step(ticks, step);
    }

    /// Sends what has been kept back, if there is room now.
    pub fn catch_up(&mut self) {
        self.sender.catch_up();
    }

    pub fn has_given_up(&self) -> bool {
        self.sender.has_given_up()
    }
}

fn is_in_c(address: &u64) -> bool {
    (address + BELOW_FOR_C).is_multiple_of(8)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::mailbox::tests::{Delivered, Memory, ends};

    /// A call is its frame's letter, a return is a dot, and a switch is its fiber's number.
    fn steps_of(events: impl FnOnce(&mut Shadow<Memory>)) -> String {
        let (sender, mut receiver) = ends(256);
        let mut shadow = Shadow::new(PatientSender::new(sender, || {}), 0);
        shadow.switch(0xf1, 1, false, 0);
        events(&mut shadow);
        let mut delivered = Delivered::default();
        receiver.collect(receiver.posted(), &mut delivered);
        let letter = |(_, step): &(u64, Step)| match *step {
            Step::Call(frame) => char::from(b'a' + frame as u8),
            Step::Return => '.',
            Step::Switch { fiber, .. } => char::from(b'0' + fiber as u8),
        };
        delivered.steps[1..].iter().map(letter).collect()
    }

    #[test]
    fn returns_lost_to_an_overflow_are_supplied() {
        let steps = steps_of(|shadow| {
            [(800, 0), (720, 1), (640, 1)].into_iter().for_each(|(at, frame)| shadow.call(at, frame, 0));
            shadow.call(720, 2, 0);
            shadow.call(640, 3, 0);
            shadow.leave(800, 0);
        });
        assert_eq!(steps, "abb..cd...");
    }

    #[test]
    fn the_quick_ways_take_only_the_usual_events() {
        let steps = steps_of(|shadow| {
            shadow.call(800, 0, 5);
            assert!(!shadow.try_call(800, 1, 6) && !shadow.try_call(720, 1, 4) && !shadow.try_leave(720, 6));
            assert!(shadow.try_call(720, 2, 6) && !shadow.try_leave(800, 7) && shadow.try_leave(720, 7));
        });
        assert_eq!(steps, "ac.");
    }

    #[test]
    fn returns_from_before_the_start_are_dropped() {
        let steps = steps_of(|shadow| {
            shadow.leave(640, 0);
            shadow.leave_c(720, 1, 0);
            shadow.call(640, 0, 0);
            shadow.leave(640, 0);
            shadow.leave(800, 0);
        });
        assert_eq!(steps, "a.");
    }

    #[test]
    fn a_c_call_ends_from_either_frame() {
        for address in [800, 744] {
            let steps = steps_of(|shadow| {
                shadow.call(800, 0, 0);
                shadow.call_c(800, 1, 0);
                shadow.leave_c(address, 1, 0);
                shadow.call_c(800, 2, 0);
            });
            assert_eq!(steps, "ab.c");
        }
    }

    #[test]
    fn a_fiber_at_a_dead_ones_address_ends_its_calls() {
        let steps = steps_of(|shadow| {
            shadow.switch(0xf2, 1, true, 0);
            shadow.call(800, 0, 0);
            shadow.switch(0xf1, 1, false, 0);
            shadow.switch(0xf2, 1, true, 0);
            shadow.call(400, 1, 0);
        });
        assert_eq!(steps, "2a12.3b");
    }

    #[test]
    fn sections_nest_and_end_with_their_method() {
        let steps = steps_of(|shadow| {
            shadow.end_section(0);
            shadow.call(800, 0, 0);
            (0..3).for_each(|_| shadow.begin_section(18, 0));
            shadow.call(744, 1, 0);
            shadow.leave(744, 0);
            shadow.end_section(0);
            shadow.call(744, 2, 0);
            shadow.leave(800, 0);
        });
        assert_eq!(steps, "asssb..c....");
    }
}
