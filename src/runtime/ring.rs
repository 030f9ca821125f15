//! A lock-free ring that keeps the newest entries of any number of writers.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_utils::CachePadded;

use crate::atomic::Word;

struct Slot<W, const N: usize> {
    /// `complete(sequence)` of the entry here, or one less while it is being written.
    stamp: W,
    words: [W; N],
}

fn complete(sequence: u64) -> u64 {
    2 * sequence + 2
}

pub struct Ring<const N: usize, W = AtomicU64> {
    head: CachePadded<W>,
    slots: Box<[Slot<W, N>]>,
}

impl<const N: usize, W: Word> Ring<N, W> {
    pub fn new(size: usize) -> Self {
        let slot = |_| Slot { stamp: W::default(), words: std::array::from_fn(|_| W::default()) };
        Self { head: CachePadded::default(), slots: (0..size).map(slot).collect() }
    }

    pub fn size(&self) -> u64 {
        self.slots.len() as u64
    }

    /// How many entries were ever written.
    pub fn head(&self) -> u64 {
        self.head.load(Ordering::Relaxed)
    }

    /// Never waits: a writer that meets another in its slot, a whole lap apart, drops its entry.
    pub fn push(&self, entry: [u64; N]) {
        let sequence = self.head.increment();
        let slot = self.slot(sequence);
        let stamp = slot.stamp.load(Ordering::Relaxed);
        let free = stamp.is_multiple_of(2) && stamp < complete(sequence);
        if !free || !slot.stamp.replace(stamp, complete(sequence) - 1) {
            return;
        }
        W::fence(Ordering::Release);
        for (word, value) in slot.words.iter().zip(entry) {
            word.store(value, Ordering::Relaxed);
        }
        slot.stamp.store(complete(sequence), Ordering::Release);
    }

    /// The whole entries with their sequence numbers, oldest first.
    pub fn entries(&self) -> Vec<(u64, [u64; N])> {
        let head = self.head();
        (head.saturating_sub(self.size())..head).filter_map(|at| Some((at, self.read(at)?))).collect()
    }

    fn read(&self, sequence: u64) -> Option<[u64; N]> {
        let slot = self.slot(sequence);
        if slot.stamp.load(Ordering::Acquire) != complete(sequence) {
            return None;
        }
        let entry = std::array::from_fn(|index| slot.words[index].load(Ordering::Relaxed));
        W::fence(Ordering::Acquire);
        (slot.stamp.load(Ordering::Relaxed) == complete(sequence)).then_some(entry)
    }

    fn slot(&self, sequence: u64) -> &Slot<W, N> {
        &self.slots[(sequence % self.size()) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use loom::sync::Arc;

    #[test]
    fn keeps_the_newest_entries_oldest_first() {
        let ring: Ring<1> = Ring::new(3);
        (10..15).for_each(|value| ring.push([value]));
        assert_eq!(ring.entries(), [(2, [12]), (3, [13]), (4, [14])]);
        assert_eq!(ring.head(), 5);
    }

    fn race_two_writers_and_a_reader(size: usize, check_at_rest: fn(usize)) {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(3);
        model.check(move || {
            let ring = Arc::new(Ring::<2, loom::sync::atomic::AtomicU64>::new(size));
            let writers = [1, 2].map(|value| {
                let ring = Arc::clone(&ring);
                loom::thread::spawn(move || ring.push([value, value]))
            });
            let whole = |(_, [a, b]): &(u64, [u64; 2])| a == b && *a != 0;
            assert!(ring.entries().iter().all(whole));
            for writer in writers {
                writer.join().unwrap();
            }
            assert!(ring.entries().iter().all(whole));
            assert_eq!(ring.head(), 2);
            check_at_rest(ring.entries().len());
        });
    }

    #[test]
    fn concurrent_writers_lose_nothing() {
        race_two_writers_and_a_reader(2, |kept| assert_eq!(kept, 2));
    }

    #[test]
    fn writers_a_lap_apart_never_tear_an_entry() {
        race_two_writers_and_a_reader(1, |kept| assert!(kept <= 1));
    }
}
