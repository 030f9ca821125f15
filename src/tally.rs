//! A count or a time that any hook may touch. It orders no other memory.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
#[repr(transparent)]
pub struct Tally(AtomicI64);

impl Tally {
    pub const fn new(value: i64) -> Self {
        Self(AtomicI64::new(value))
    }

    pub fn add(&self, amount: i64) -> i64 {
        self.0.fetch_add(amount, Relaxed).wrapping_add(amount)
    }

    /// These two are cheaper, where no two threads change it at once, as under the GVL.
    pub fn add_alone(&self, amount: i64) -> i64 {
        let sum = self.get().wrapping_add(amount);
        self.set(sum);
        sum
    }

    pub fn swap_alone(&self, value: i64) -> i64 {
        let old = self.get();
        self.set(value);
        old
    }

    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: i64) {
        self.0.store(value, Relaxed);
    }

    pub fn take(&self) -> i64 {
        if self.get() == 0 { 0 } else { self.0.swap(0, Relaxed) }
    }

    pub fn swap(&self, value: i64) -> i64 {
        self.0.swap(value, Relaxed)
    }

    /// False if it was no longer `old`.
    pub fn replace(&self, old: i64, new: i64) -> bool {
        self.0.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }

    pub fn raise_to(&self, value: i64) {
        self.0.fetch_max(value, Relaxed);
    }
}
