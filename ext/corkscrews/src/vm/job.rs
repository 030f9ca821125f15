//! A postponed job: work that the VM runs at the next safepoint of a Ruby thread.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::{Safepoint, contain};

/// It must call no Ruby method. That would check for interrupts, and the VM discards whatever a
/// job raises, so a `Thread#raise` or a timeout would be lost.
pub trait Task {
    fn run(at: Safepoint);
}

pub struct Job(OnceLock<rb_sys::rb_postponed_job_handle_t>);

impl Job {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// False if all of the VM's slots are taken.
    pub fn register<T: Task>(&self, _: Safepoint) -> bool {
        unsafe extern "C" fn run<T: Task>(_: *mut c_void) {
            // SAFETY: jobs run where interrupts are checked, on a Ruby thread of any Ractor.
            contain(|| unsafe { Safepoint::if_main_ractor() }.into_iter().for_each(T::run));
        }
        // SAFETY: the callback is static. Registering it again returns the same handle.
        let handle = unsafe { rb_sys::rb_postponed_job_preregister(0, Some(run::<T>), std::ptr::null_mut()) };
        handle != rb_sys::rb_postponed_job_handle_t::MAX && *self.0.get_or_init(|| handle) == handle
    }

    /// From any thread, and from a fork handler. Stop calling before the VM shuts down.
    pub fn trigger(&self) {
        if let Some(handle) = self.0.get() {
            // SAFETY: it is async-signal-safe, and the handle is valid for good.
            unsafe { rb_sys::rb_postponed_job_trigger(*handle) };
        }
    }
}
