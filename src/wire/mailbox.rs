//! A queue from one process to the writer of its recording, in memory that both have mapped.
//!
//! Posting makes no system call, and what was posted outlives a process that is killed. The queue
//! holds words. Most of a tracer's are steps; the rest are messages, each a label and its bytes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::atomic::Word;
use crate::wire::step::Step;

const POSTED: usize = 0;
/// A cache line away from `POSTED`.
const COLLECTED: usize = 16;
const CLOSED: usize = 32;
const SENDER: usize = 33;
const OPENED: usize = 34;
const HEADER_WORDS: usize = 64;
/// Collected at a time, so that a sender that is waiting soon gets room.
const BATCH_WORDS: u64 = 1 << 15;

/// A word's high half is one of these, or `FIRST_CALL` plus a frame's number. Its low half is the
/// ticks since the step before or, in a label, the message's length and whether it ends there.
const RETURN: u32 = 0;
const FIRST_CALL: u32 = 1;
/// The next word holds the thread and the fiber.
const SWITCH: u32 = u32::MAX - 2;
/// Carries the high half of the next step's ticks.
const LONG_GAP: u32 = u32::MAX - 1;
const LABEL: u32 = u32::MAX;

/// The memory that both ends have.
pub trait Words {
    type Word: Word;

    fn words(&self) -> &[Self::Word];

    /// A hint, since the receiver's core has the words that follow.
    fn expect_stores_after(_: &Self::Word) {}
}

/// The bytes of memory for a mailbox of `words`, which is a power of two.
pub const fn bytes_for(words: usize) -> usize {
    (HEADER_WORDS + words) * 8
}

/// Whether memory of this many bytes can be a mailbox.
pub fn fits(bytes: usize) -> bool {
    (bytes / 8).checked_sub(HEADER_WORDS).is_some_and(usize::is_power_of_two)
}

fn pack(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The one sender. The memory starts as zeroes.
pub struct Sender<M> {
    memory: M,
    mask: u64,
    posted: u64,
    /// There is room up to here, at least.
    limit: u64,
}

impl<M: Words> Sender<M> {
    pub fn new(memory: M) -> Self {
        let size = (memory.words().len() - HEADER_WORDS) as u64;
        assert!(size.is_power_of_two());
        Self { memory, mask: size - 1, posted: 0, limit: size }
    }

    pub fn sign(&self, pid: u32) {
        self.memory.words()[SENDER].store(pid.into(), Release);
    }

    /// Whether the receiver has the memory.
    pub fn is_opened(&self) -> bool {
        self.memory.words()[OPENED].load(Acquire) != 0
    }

    /// Says that nothing more will be posted.
    pub fn close(&self) {
        self.memory.words()[CLOSED].store(1, Release);
    }

    /// `try_step` then finds none, since only `step` and `post` look for more.
    pub fn forget_room(&mut self) {
        self.limit = self.posted;
    }

    /// Whether either end has closed it.
    pub fn is_closed(&self) -> bool {
        self.memory.words()[CLOSED].load(Acquire) != 0
    }

    /// Posts as much of `bytes` as fits, and returns how much that was. The receiver gets the
    /// bytes only once the last of them is posted.
    pub fn post(&mut self, bytes: &[u8]) -> usize {
        self.has_room(1 + bytes.len().div_ceil(8) as u64);
        let length = bytes.len().min(((self.limit - self.posted) as usize).saturating_sub(1) * 8);
        if length > 0 {
            self.put(pack(LABEL, (length as u32) << 1 | u32::from(length == bytes.len())));
            for chunk in bytes[..length].chunks(8) {
                let mut word = [0; 8];
                word[..chunk.len()].copy_from_slice(chunk);
                self.put(u64::from_le_bytes(word));
            }
            self.publish();
        }
        length
    }

    /// For the usual call or return, with no function call and no panic. False if `step` has to take it.
    /// `accept` runs once it is sure to be posted, before any store that the compiler must take to change anything.
    #[inline(always)]
    pub fn try_step(&mut self, ticks: u64, called: Option<u32>, accept: impl FnOnce()) -> bool {
        let (memory, posted) = (self.memory.words(), self.posted);
        if ticks > i32::MAX as u64 || posted >= self.limit {
            return false;
        }
        let place = HEADER_WORDS + (posted & self.mask) as usize;
        let (Some(slot), Some(count)) = (memory.get(place), memory.get(POSTED)) else { return false };
        accept();
        slot.store(pack(called.map_or(RETURN, |frame| FIRST_CALL + frame), ticks as u32), Relaxed);
        count.store(posted + 1, Release);
        self.posted = posted + 1;
        M::expect_stores_after(slot);
        true
    }

    /// False if there is no room.
    pub fn step(&mut self, ticks: u64, step: Step) -> bool {
        if !self.has_room(3) {
            return false;
        }
        if ticks > u32::MAX.into() {
            self.put(pack(LONG_GAP, (ticks >> 32) as u32));
        }
        match step {
            Step::Call(frame) => self.put(pack(FIRST_CALL + frame, ticks as u32)),
            Step::Return => self.put(pack(RETURN, ticks as u32)),
            Step::Switch { thread, fiber } => {
                self.put(pack(SWITCH, ticks as u32));
                self.put(pack(thread, fiber));
            }
        }
        self.publish();
        true
    }

    fn has_room(&mut self, words: u64) -> bool {
        if self.posted + words > self.limit {
            self.limit = self.memory.words()[COLLECTED].load(Acquire) + self.mask + 1;
        }
        self.posted + words <= self.limit
    }

    fn put(&mut self, word: u64) {
        self.memory.words()[HEADER_WORDS + (self.posted & self.mask) as usize].store(word, Relaxed);
        self.posted += 1;
    }

    fn publish(&self) {
        self.memory.words()[POSTED].store(self.posted, Release);
    }
}

pub trait Consumer {
    fn message(&mut self, bytes: &[u8]);
    fn step(&mut self, ticks: u64, step: Step);

    /// Nearly every step comes here: a call with its frame's number plus one, and a return with 0.
    #[inline]
    fn call_or_return(&mut self, ticks: u64, callee: u32) {
        self.step(ticks, Step::of_callee(callee));
    }
}

/// The one receiver.
pub struct Receiver<M> {
    memory: M,
    /// The start of a message that is still arriving.
    message: Vec<u8>,
    long_gap: u64,
}

impl<M: Words> Receiver<M> {
    pub fn new(memory: M) -> Self {
        memory.words()[OPENED].store(1, Release);
        Self { memory, message: Vec::new(), long_gap: 0 }
    }

    pub fn sender_pid(&self) -> u32 {
        self.memory.words()[SENDER].load(Acquire) as u32
    }

    /// Says that nothing more will be collected.
    pub fn close(&self) {
        self.memory.words()[CLOSED].store(1, Release);
    }

    pub fn is_closed(&self) -> bool {
        self.memory.words()[CLOSED].load(Acquire) != 0
    }

    /// How many words have ever been posted.
    pub fn posted(&self) -> u64 {
        self.memory.words()[POSTED].load(Acquire)
    }

    /// Delivers one batch of the words before `until`, an earlier `posted`. False if there was none.
    pub fn collect(&mut self, until: u64, to: &mut impl Consumer) -> bool {
        let (header, words) = self.memory.words().split_at(HEADER_WORDS);
        let read = |at: u64| words[at as usize & (words.len() - 1)].load(Relaxed);
        let first = header[COLLECTED].load(Relaxed);
        let (mut at, end, mut long_gap) = (first, until.min(first + BATCH_WORDS), self.long_gap);
        while at < end {
            let word = read(at);
            at += 1;
            let (high, low) = ((word >> 32) as u32, u64::from(word as u32));
            if high < SWITCH {
                to.call_or_return(low | std::mem::take(&mut long_gap), high);
            } else if high == SWITCH {
                let (thread, fiber) = ((read(at) >> 32) as u32, read(at) as u32);
                to.step(low | std::mem::take(&mut long_gap), Step::Switch { thread, fiber });
                at += 1;
            } else if high == LONG_GAP {
                long_gap = low << 32;
            } else {
                let length = (low as usize >> 1).min(words.len() * 8);
                self.message.extend((at..).flat_map(|at| read(at).to_le_bytes()).take(length));
                at += length.div_ceil(8) as u64;
                if low & 1 == 1 {
                    to.message(&self.message);
                    self.message.clear();
                }
            }
        }
        self.long_gap = long_gap;
        header[COLLECTED].store(at, Release);
        at > first
    }
}

#[cfg(test)]
pub mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicU64;

    use super::*;

    pub type Memory = Arc<[AtomicU64]>;

    impl Words for Memory {
        type Word = AtomicU64;

        fn words(&self) -> &[AtomicU64] {
            self
        }
    }

    pub fn ends(words: usize) -> (Sender<Memory>, Receiver<Memory>) {
        let memory: Memory = (0..bytes_for(words) / 8).map(|_| AtomicU64::new(0)).collect();
        (Sender::new(Arc::clone(&memory)), Receiver::new(memory))
    }

    #[derive(Default, Debug, PartialEq)]
    pub struct Delivered {
        pub messages: Vec<Vec<u8>>,
        pub steps: Vec<(u64, Step)>,
    }

    impl Consumer for Delivered {
        fn message(&mut self, bytes: &[u8]) {
            self.messages.push(bytes.into());
        }

        fn step(&mut self, ticks: u64, step: Step) {
            self.steps.push((ticks, step));
        }
    }

    #[test]
    fn everything_arrives_whole_and_in_order_from_another_thread() {
        let (mut sender, mut receiver) = ends(8);
        let sending = std::thread::spawn(move || {
            let (mut random, mut sent) = (fastrand::Rng::with_seed(1), Delivered::default());
            for _ in 0..500 {
                let message: Vec<u8> = (0..random.usize(1..100)).map(|_| random.u8(..)).collect();
                let mut rest = &message[..];
                while !rest.is_empty() {
                    rest = &rest[sender.post(rest)..];
                    std::thread::yield_now();
                }
                let switch = Step::Switch { thread: random.u32(..), fiber: random.u32(..) };
                let step = [Step::Call(random.u32(..1 << 30)), Step::Return, switch][random.usize(..3)];
                let ticks = random.u64(..) >> random.u32(..64);
                let is_sent = step == Step::Return && sender.try_step(ticks, None, || ());
                while !is_sent && !sender.step(ticks, step) {
                    std::thread::yield_now();
                }
                sent.messages.push(message);
                sent.steps.push((ticks, step));
            }
            sender.close();
            sent
        });
        let mut delivered = Delivered::default();
        while !receiver.is_closed() | receiver.collect(receiver.posted(), &mut delivered) {
            std::thread::yield_now();
        }
        assert_eq!(delivered, sending.join().unwrap());
    }

    #[derive(Clone)]
    struct Modelled(Arc<[loom::sync::atomic::AtomicU64]>);

    impl Words for Modelled {
        type Word = loom::sync::atomic::AtomicU64;

        fn words(&self) -> &[Self::Word] {
            &self.0
        }
    }

    /// The second message has to wait for the words of the first.
    #[test]
    fn no_order_of_memory_shows_a_word_early_or_reuses_it_early() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(|| {
            let memory = Modelled((0..bytes_for(2) / 8).map(|_| Default::default()).collect());
            let (mut sender, mut receiver) = (Sender::new(memory.clone()), Receiver::new(memory));
            let sending = loom::thread::spawn(move || {
                let sent =
                    [[1; 8], [2; 8]].into_iter().filter(|message| sender.post(message) > 0).map(Vec::from).collect();
                sender.close();
                sent
            });
            let mut delivered = Delivered::default();
            receiver.collect(receiver.posted(), &mut delivered);
            let was_closed = receiver.is_closed();
            receiver.collect(receiver.posted(), &mut delivered);
            let sent: Vec<_> = sending.join().unwrap();
            assert!(sent.starts_with(&delivered.messages) && (!was_closed || sent == delivered.messages));
        });
    }
}
