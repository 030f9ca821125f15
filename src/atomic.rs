//! An atomic word behind a trait, so that in tests loom can stand in for the processor.

use std::sync::atomic::{AtomicU64, Ordering, fence};

/// The atomic operations that lock-free code uses.
pub trait Word: Default {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
    fn increment(&self) -> u64;
    fn raise_to(&self, value: u64, order: Ordering);
    fn replace(&self, old: u64, new: u64) -> bool;
    fn fence(order: Ordering);
}

macro_rules! impl_word {
    ($atomic:ty, $fence:path) => {
        impl Word for $atomic {
            #[inline(always)]
            fn load(&self, order: Ordering) -> u64 {
                <$atomic>::load(self, order)
            }
            #[inline(always)]
            fn store(&self, value: u64, order: Ordering) {
                <$atomic>::store(self, value, order);
            }
            #[inline(always)]
            fn increment(&self) -> u64 {
                self.fetch_add(1, Ordering::Relaxed)
            }
            #[inline(always)]
            fn raise_to(&self, value: u64, order: Ordering) {
                self.fetch_max(value, order);
            }
            #[inline(always)]
            fn replace(&self, old: u64, new: u64) -> bool {
                self.compare_exchange(old, new, Ordering::Acquire, Ordering::Relaxed).is_ok()
            }
            #[inline(always)]
            fn fence(order: Ordering) {
                $fence(order);
            }
        }
    };
}

impl_word!(AtomicU64, fence);
#[cfg(test)]
impl_word!(loom::sync::atomic::AtomicU64, loom::sync::atomic::fence);
