//! Notices every fork, `Process.daemon` included, which `Process._fork` does not see.

use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{ENGINE, lifecycle};
use crate::os;

static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Differs between a process and its children.
#[inline(always)]
pub fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

pub fn watch() {
    /// A daemon's parent can be gone before the daemon attaches, and the coordinator must wait.
    extern "C" fn before() {
        ENGINE.shared.expect_child(os::now());
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        lifecycle::note_fork();
    }
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| os::around_every_fork(before, in_child));
}
