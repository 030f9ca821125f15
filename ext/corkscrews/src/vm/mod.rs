//! CRuby's C API behind safe wrappers. Each kind of callback says what it may do.

mod calls;
mod collector;
mod compaction;
mod control;
mod frames;
mod gvl;
mod hooks;
mod job;
mod listener;
mod names;
mod pins;
mod threads;
mod waits;
mod walker;

pub use calls::{CallEvent, CallKind, CallListener, listen_to_calls};
pub use collector::{
    AllocationListener, Class, GcEvent, GcFigures, GcListener, PinnedClass, listen_to_allocations, listen_to_gc,
};
pub use frames::{Capture, FrameBuffer, SavedCapture};
pub use gvl::{Gvl, GvlCell, Safepoint, without_gvl};
pub use hooks::{Hooks, Observer};
pub use job::{EndedThreads, Job, Task};
pub use listener::Listener;
pub use names::with_name;
pub use pins::{PinnedThreads, Pins};
pub use threads::{Thread, ThreadSlot};
pub use waits::{Receiver, is_between_fibers, receiver};
pub use walker::Walker;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

static PANICKED: AtomicBool = AtomicBool::new(false);

pub fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    gvl::note_main_ractor(ruby);
    // The extension has its own copy of the standard library, so this hook sees only our panics.
    panic::set_hook(Box::new(|info| {
        if !PANICKED.swap(true, Ordering::Relaxed) {
            crate::os::warn(&format!("stopped after an internal error: {info}").replace('\n', " "));
        }
    }));
    threads::find_name_method(ruby)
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

/// It must use nothing of the VM's, which is being destroyed.
pub trait AtVmExit {
    fn run(gvl: Gvl);
}

pub fn after_last_ruby_code<T: AtVmExit>(_: Safepoint) {
    unsafe extern "C" fn run<T: AtVmExit>(_: *mut rb_sys::ruby_vm_t) {
        // SAFETY: every other Ruby thread has ended.
        contain(|| T::run(unsafe { Gvl::assume() }));
    }
    // SAFETY: the callback is static.
    unsafe { rb_sys::ruby_vm_at_exit(Some(run::<T>)) };
}

/// Wraps every callback from the VM: neither a panic nor our errno gets out.
fn contain(callback: impl FnOnce()) {
    crate::os::preserving_errno(|| drop(panic::catch_unwind(AssertUnwindSafe(callback))));
}
