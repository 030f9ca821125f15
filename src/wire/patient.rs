//! A tracer's end of its mailbox. It keeps pace with a reader that is reading, and never waits long
//! for one that is not: what has no room is kept back, up to a bound.

use std::collections::VecDeque;

use super::mailbox::{Sender, Words};
use super::step::Step;

/// About half a second.
const MOST_NAPS: u32 = 3000;
const MOST_KEPT_BYTES: usize = 48 << 20;

enum Kept {
    Step(u64, Step),
    Message(Box<[u8]>),
}

pub struct PatientSender<M> {
    sender: Sender<M>,
    /// Sleeps for some 150 µs.
    nap: fn(),
    kept: VecDeque<Kept>,
    kept_bytes: usize,
    /// The reader has taken nothing since it was last waited for.
    is_stalled: bool,
    has_given_up: bool,
}

impl<M: Words> PatientSender<M> {
    pub fn new(sender: Sender<M>, nap: fn()) -> Self {
        Self { sender, nap, kept: VecDeque::new(), kept_bytes: 0, is_stalled: false, has_given_up: false }
    }

    /// As `Sender::try_step`, which finds no room while anything is kept back.
    #[inline(always)]
    pub fn try_step(&mut self, ticks: u64, called: Option<u32>, accept: impl FnOnce()) -> bool {
        self.sender.try_step(ticks, called, accept)
    }

    pub fn step(&mut self, ticks: u64, step: Step) {
        if !(self.kept.is_empty() && !self.has_given_up && self.sender.step(ticks, step)) {
            self.keep(Kept::Step(ticks, step), 0);
        }
    }

    pub fn post(&mut self, bytes: &[u8]) {
        self.keep(Kept::Message(bytes.into()), bytes.len());
    }

    pub fn catch_up(&mut self) {
        let mut naps = 0;
        while let Some(first) = self.kept.front_mut() {
            let (freed, is_sent) = match first {
                Kept::Step(ticks, step) => (0, self.sender.step(*ticks, *step)),
                Kept::Message(bytes) => {
                    let posted = self.sender.post(bytes);
                    *bytes = bytes[posted..].into();
                    (posted, bytes.is_empty())
                }
            };
            self.kept_bytes -= freed + if is_sent { size_of::<Kept>() } else { 0 };
            if is_sent {
                self.kept.pop_front();
            }
            if is_sent || freed > 0 {
                (naps, self.is_stalled) = (0, false);
            } else if self.sender.is_closed() || self.kept_bytes > MOST_KEPT_BYTES {
                // Nothing follows a gap, which would leave calls unbalanced.
                (self.kept, self.has_given_up) = (VecDeque::new(), true);
                return self.sender.forget_room();
            } else if self.is_stalled || naps == MOST_NAPS {
                self.is_stalled = true;
                return self.sender.forget_room();
            } else {
                naps += 1;
                (self.nap)();
            }
        }
    }

    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// False if some of it was never sent.
    pub fn close(mut self) -> bool {
        self.catch_up();
        self.sender.close();
        self.kept.is_empty() && !self.has_given_up
    }

    fn keep(&mut self, item: Kept, bytes: usize) {
        if !self.has_given_up {
            self.kept_bytes += size_of::<Kept>() + bytes;
            self.kept.push_back(item);
            self.catch_up();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::wire::mailbox::tests::{Delivered, ends};

    thread_local!(static NAPS: Cell<u32> = const { Cell::new(0) });

    #[test]
    fn a_stalled_reader_is_waited_for_once_and_loses_nothing() {
        let (sender, mut receiver) = ends(8);
        let mut sender = PatientSender::new(sender, || NAPS.set(NAPS.get() + 1));
        (0..20).for_each(|frame| sender.step(1, Step::Call(frame)));
        assert!(!sender.try_step(1, None, || ()) && NAPS.get() == MOST_NAPS);
        sender.post(&[7; 100]);
        let mut delivered = Delivered::default();
        while receiver.collect(receiver.posted(), &mut delivered) {
            sender.catch_up();
        }
        assert_eq!(delivered.steps, (0..20).map(|frame| (1, Step::Call(frame))).collect::<Vec<_>>());
        assert!(delivered.messages == [[7; 100]] && sender.close());
    }

    #[test]
    fn past_its_bound_it_gives_up_for_good() {
        let (sender, mut receiver) = ends(8);
        let mut sender = PatientSender::new(sender, || {});
        sender.post(&[0; 56]);
        sender.post(&vec![0; MOST_KEPT_BYTES + 1]);
        let mut delivered = Delivered::default();
        receiver.collect(receiver.posted(), &mut delivered);
        sender.step(1, Step::Return);
        assert!(
            sender.has_given_up()
                && !sender.try_step(1, None, || ())
                && !receiver.collect(receiver.posted(), &mut delivered)
        );
    }
}
