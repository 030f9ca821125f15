//! What stands between our code and the VM that calls it.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

static PANICKED: AtomicBool = AtomicBool::new(false);

pub(super) fn report_panics() {
    // The extension has its own copy of the standard library, so this hook sees only our panics.
    panic::set_hook(Box::new(|info| {
        if !PANICKED.swap(true, Ordering::Relaxed) {
            crate::os::warn(&format!("stopped after an internal error: {info}").replace('\n', " "));
        }
    }));
}

/// Whether any part of the profiler has panicked since this was last asked.
pub fn take_panic() -> bool {
    PANICKED.load(Ordering::Relaxed) && PANICKED.swap(false, Ordering::Relaxed)
}

/// Methods defined by `define` may be called from any Ractor.
pub fn ractor_safe<T>(_: &magnus::Ruby, define: impl FnOnce() -> T) -> T {
    // SAFETY: it sets a flag of the calling Ruby thread.
    let set = |safe| unsafe { rb_sys::rb_ext_ractor_safe(safe) };
    set(true);
    let result = define();
    set(false);
    result
}

/// Wraps every callback from the VM: neither a panic nor our errno gets out.
pub(super) fn contain(callback: impl FnOnce()) {
    crate::os::preserving_errno(|| drop(panic::catch_unwind(AssertUnwindSafe(callback))));
}
