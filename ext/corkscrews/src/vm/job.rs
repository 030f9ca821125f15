//! A postponed job: work that the VM runs at the next safepoint of a Ruby thread.

use std::ffi::c_void;
use std::sync::OnceLock;

use magnus::value::ReprValue;
use magnus::{Module, RModule, Value};

use super::Layout;
use super::control::{Interrupts, native};
use super::guard::contain;
use super::gvl::{Gvl, Safepoint};
use super::listener::{Listener, with_state};
use super::pins::PinnedThreads;
use super::threads::Thread;

/// It must call no Ruby method, but through `call_from_job`. A call would check for interrupts, and the VM
/// discards whatever a job raises, so a `Thread#raise` or a timeout would be lost.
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

/// A trigger from outside Ruby flags the last thread to have run, even one that has ended. While the
/// main Ractor idles, another could collect that thread, so it is kept until another
/// is seen to run. Kept for longer, threads would grow old, and only a major collection would free their stacks.
pub struct EndedThreads(Listener<Option<PinnedThreads>>);

impl EndedThreads {
    pub fn keep(at: Safepoint) -> Self {
        unsafe extern "C" fn callback(data: rb_sys::VALUE, _: *mut rb_sys::rb_trace_arg_t) {
            // SAFETY: the event fires on a running thread of the Ractor that installed the hook.
            contain(|| unsafe {
                let (at, gvl) = (Safepoint::assume(), Safepoint::assume().gvl());
                with_state(data, gvl, |kept: &mut Option<PinnedThreads>| {
                    let threads = kept.get_or_insert_with(|| PinnedThreads::new(at));
                    threads.retain(gvl, |_| false);
                    threads.add(gvl, Thread::current(&gvl));
                });
            });
        }
        // SAFETY: the callback is the one for this state.
        Self(unsafe { Listener::install(at, None, rb_sys::RUBY_EVENT_THREAD_END, callback) })
    }

    /// Lets go of all but the thread that is running.
    pub fn let_go(&self, gvl: Gvl, running: Thread) {
        self.0.with(gvl, |kept| {
            let is_over = |threads: &mut PinnedThreads| threads.retain(gvl, |it| it == running) == 0;
            kept.take_if(is_over).into_iter().for_each(|threads| threads.release(gvl));
        });
    }

    pub fn release(self, at: Safepoint) {
        self.0.remove(at).flatten().into_iter().for_each(|threads| threads.release(at.gvl()));
    }
}

/// Calls a method of one of the gem's modules that never blocks, with every interrupt held back until the job is over. It does
/// nothing outside a job, or where the VM is not laid out as expected. The method must not `eval` in its
/// caller's frame: while a file is parsed, that frame has code that crashes the compiler.
pub fn call_from_job(at: Safepoint, module: &str, method: &str) {
    /// The VM masks these two for a job itself, and the others are the time slice's and `Thread#raise`'s.
    const JOBS_AND_TRAPS: u32 = 0x0c;
    const ALL: u32 = 0x0f;
    let (Some(_), Ok(ruby)) = (Layout::get(), magnus::Ruby::get()) else { return };
    let call = || {
        let gem: RModule = ruby.class_object().const_get("Corkscrews")?;
        gem.const_get::<_, RModule>(module)?.funcall::<_, _, Value>(method, ())
    };
    // SAFETY: only its own thread touches the mask, whose value vouches for its place. No fiber switches meanwhile.
    unsafe {
        let mask = &raw mut (*(*native(Thread::current(&at.gvl()))).context.cast::<Interrupts>().cast_mut()).mask;
        let before = mask.read_volatile();
        if before & !ALL == 0 && before & JOBS_AND_TRAPS == JOBS_AND_TRAPS {
            mask.write_volatile(ALL);
            _ = call();
            mask.write_volatile(before);
        }
    }
}
