//! A queue of bytes from one process to the coordinator, in memory that both have mapped.
//!
//! Posting makes no system call, and what was posted outlives a process that is killed.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const POSTED: usize = 0;
/// A cache line away from `POSTED`.
const COLLECTED: usize = 16;
const CLOSED: usize = 18;
const HEADER_WORDS: usize = 32;

/// For one sender and one receiver at a time. The words start as zeroes.
pub struct Mailbox<'a> {
    header: &'a [AtomicU64],
    words: &'a [AtomicU64],
}

impl<'a> Mailbox<'a> {
    pub fn new(memory: &'a [AtomicU64]) -> Self {
        let (header, words) = memory.split_at(HEADER_WORDS);
        Self { header, words }
    }

    /// Says that nothing more will be posted.
    pub fn close(&self) {
        self.header[CLOSED].store(1, Release);
    }

    pub fn is_closed(&self) -> bool {
        self.header[CLOSED].load(Acquire) != 0
    }

    /// Posts as much of `bytes` as fits, and returns how much that was. The receiver gets the
    /// bytes only once the last of them is posted.
    pub fn post(&self, bytes: &[u8]) -> usize {
        let posted = self.header[POSTED].load(Relaxed);
        let free = self.words.len() - (posted - self.header[COLLECTED].load(Acquire)) as usize;
        let length = bytes.len().min(free.saturating_sub(1) * 8);
        if length == 0 {
            return 0;
        }
        let (whole, rest) = bytes[..length].as_chunks::<8>();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let label = ((length as u64) << 1 | u64::from(length == bytes.len())).to_le_bytes();
        let words = [&label].into_iter().chain(whole).chain((!rest.is_empty()).then_some(&last));
        for (slot, word) in self.slots(posted).zip(words) {
            slot.store(u64::from_le_bytes(*word), Relaxed);
        }
        self.header[POSTED].store(posted + 1 + length.div_ceil(8) as u64, Release);
        length
    }

    /// Appends what was posted to `bytes`, and returns how much of `bytes` is complete.
    pub fn collect(&self, bytes: &mut Vec<u8>) -> usize {
        let posted = self.header[POSTED].load(Acquire);
        let mut at = self.header[COLLECTED].load(Relaxed);
        let mut complete = 0;
        while at < posted {
            let mut words = self.slots(at).map(|slot| slot.load(Relaxed));
            let label = words.next().unwrap_or(0);
            let length = ((label >> 1) as usize).min(self.words.len() * 8);
            let end = bytes.len() + length;
            words.take(length.div_ceil(8)).for_each(|word| bytes.extend(word.to_le_bytes()));
            bytes.truncate(end);
            if label & 1 == 1 {
                complete = end;
            }
            at += 1 + length.div_ceil(8) as u64;
        }
        self.header[COLLECTED].store(at, Release);
        complete
    }

    fn slots(&self, from: u64) -> impl Iterator<Item = &AtomicU64> {
        let (wrapped, first) = self.words.split_at((from % self.words.len() as u64) as usize);
        first.iter().chain(wrapped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_of_any_size_arrive_whole_and_in_order() {
        let memory: Vec<_> = (0..HEADER_WORDS + 5).map(|_| AtomicU64::new(0)).collect();
        let mailbox = Mailbox::new(&memory);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let message: Vec<u8> = (0..random.usize(1..100)).map(|_| random.u8(..)).collect();
            let (mut rest, mut received) = (&message[..], Vec::new());
            while !rest.is_empty() {
                rest = &rest[mailbox.post(rest)..];
                let complete = mailbox.collect(&mut received);
                assert_eq!(complete, if rest.is_empty() { message.len() } else { 0 });
            }
            assert_eq!(received, message);
        }
    }
}
