//! A word in shared memory that one process sleeps on, and any other can ring.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Release;

use corkscrews_core::{Nanos, SECOND};

/// Returns after `time`, or once the bell has been rung since it read `seen`.
pub fn await_bell(bell: &AtomicU32, seen: u32, time: Nanos) {
    let timeout = libc::timespec { tv_sec: time / SECOND, tv_nsec: time % SECOND };
    // SAFETY: the word and the timeout are live for the whole call.
    unsafe { libc::syscall(libc::SYS_futex, bell.as_ptr(), libc::FUTEX_WAIT, seen, &raw const timeout) };
}

pub fn ring_bell(bell: &AtomicU32) {
    bell.fetch_add(1, Release);
    // SAFETY: the word is live.
    unsafe { libc::syscall(libc::SYS_futex, bell.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
