//! CRuby's C API behind safe wrappers. Each kind of callback says what it may do.

mod frames;
mod gvl;
mod hooks;
mod job;
mod names;
mod pins;
mod threads;

pub use frames::{Capture, FrameBuffer};
pub use gvl::{Gvl, GvlCell, Safepoint, without_gvl};
pub use hooks::{Hooks, Observer};
pub use job::{Job, Task};
pub use names::with_name;
pub use pins::{Pins, RootedPins};
pub use threads::{Thread, ThreadSlot};

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

static PANICKED: AtomicBool = AtomicBool::new(false);

pub fn init(ruby: &magnus::Ruby) {
    gvl::note_main_ractor(ruby);
    // The extension has its own copy of the standard library, so this hook sees only our panics.
    panic::set_hook(Box::new(|info| {
        if !PANICKED.swap(true, Ordering::Relaxed) {
            crate::os::warn(
                &format!("stopped recording after an internal error: {info}").replace('\n', " "),
            );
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
fn contain(callback: impl FnOnce()) {
    crate::os::preserving_errno(|| drop(panic::catch_unwind(AssertUnwindSafe(callback))));
}
