//! Thread and GC events.

use std::ffi::c_void;
use std::marker::PhantomData;

use corkscrews_core::Nanos;
use rb_sys::{ID, VALUE, rb_event_flag_t, rb_internal_thread_event_data_t, rb_internal_thread_event_hook_t};

use super::compaction;
use super::copier::RunningThread;
use super::guard::contain;
use super::gvl::{Gvl, Safepoint};
use super::threads::{Thread, ThreadSlot};
use super::waits;

/// Only those with a `Safepoint` may allocate Ruby objects. The others must not block: the scheduler's lock or the VM's
/// is held, so a pause there would stop every thread.
pub trait Observer: 'static {
    /// What is kept for each thread. Threads that have none, as in other Ractors, are not reported.
    type State: Default + Send + Sync;
    fn slot() -> &'static ThreadSlot<Self::State>;
    fn running() -> &'static RunningThread;

    /// On the creator, in any Ractor. The new thread's address comes with the GVL, if that is the main Ractor's.
    fn thread_created(is_for_ractor: bool, created: Option<(Gvl, u64)>);
    /// On the new thread, before its block.
    fn thread_began(at: Safepoint);
    /// On the thread, after its block, however that ended.
    fn thread_ended(at: Safepoint, state: &Self::State);
    /// After the thread's last `suspended`, without the GVL.
    fn thread_exited();
    /// Just before the GVL is handed over. It can come twice with no `resumed` in between.
    fn suspended(gvl: Gvl, thread: Thread, state: &Self::State);
    /// On any native thread, without the GVL, and during a collection perhaps a little after `at`.
    fn ready(thread: Thread, state: &Self::State, at: Nanos);
    fn resumed(gvl: Gvl, thread: Thread, state: &Self::State);
    /// One pause of the collector.
    fn gc_entered(gvl: Gvl);
    fn gc_exited(gvl: Gvl);
    /// A collection begins, within a pause.
    fn marking_began(gvl: Gvl);
}

pub struct Hooks<O> {
    scheduler: *mut rb_internal_thread_event_hook_t,
    observer: PhantomData<fn() -> O>,
}

// SAFETY: the pointer is only a handle, which any Ruby thread may give back.
unsafe impl<O> Send for Hooks<O> {}

impl<O: Observer> Hooks<O> {
    pub fn install(_: Safepoint) -> Self {
        let life = rb_sys::RUBY_EVENT_THREAD_BEGIN | rb_sys::RUBY_EVENT_THREAD_END;
        let pauses = rb_sys::RUBY_INTERNAL_EVENT_GC_ENTER
            | rb_sys::RUBY_INTERNAL_EVENT_GC_START
            | rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK
            | rb_sys::RUBY_INTERNAL_EVENT_GC_EXIT;
        let all = rb_sys::RUBY_INTERNAL_THREAD_EVENT_MASK;
        // SAFETY: the callbacks are static, and a safepoint is outside every scheduler hook.
        let scheduler = unsafe {
            rb_sys::rb_add_event_hook(Some(on_life::<O>), life, rb_sys::Qnil.into());
            rb_sys::rb_add_event_hook(Some(on_pause::<O>), pauses, rb_sys::Qnil.into());
            rb_sys::rb_internal_thread_add_event_hook(Some(on_scheduler::<O>), all, std::ptr::null_mut())
        };
        Self { scheduler, observer: PhantomData }
    }

    /// Can hang in a forked child, if the fork caught another thread inside a scheduler hook.
    pub fn remove(self, _: Safepoint) {
        // SAFETY: as in `install`, and the handle is given back once.
        unsafe {
            rb_sys::rb_internal_thread_remove_event_hook(self.scheduler);
            rb_sys::rb_remove_event_hook(Some(on_pause::<O>));
            rb_sys::rb_remove_event_hook(Some(on_life::<O>));
        }
    }
}

unsafe extern "C" fn on_scheduler<O: Observer>(
    event: rb_event_flag_t,
    data: *const rb_internal_thread_event_data_t,
    _: *mut c_void,
) {
    contain(|| match event {
        rb_sys::RUBY_INTERNAL_THREAD_EVENT_STARTED => {
            // SAFETY: the creator is running, in whichever Ractor.
            let (receiver, gvl, thread) =
                unsafe { (waits::innermost_receiver(), Gvl::if_main_ractor(), (*data).thread) };
            // SAFETY: the class is set before any thread starts.
            O::thread_created(receiver == Some(unsafe { rb_sys::rb_cRactor }), gvl.zip(Some(thread)));
        }
        rb_sys::RUBY_INTERNAL_THREAD_EVENT_EXITED => O::thread_exited(),
        rb_sys::RUBY_INTERNAL_THREAD_EVENT_READY => {
            // SAFETY: the VM passes a thread that is being scheduled, and so is pinned.
            let (thread, now) = (unsafe { Thread::from_raw((*data).thread) }, crate::os::now());
            if !compaction::put_off(thread.0, now) {
                ready::<O>(thread, now);
            }
        }
        _ => {
            // SAFETY: as above.
            let thread = unsafe { Thread::from_raw((*data).thread) };
            let Some(state) = O::slot().get(thread) else { return };
            // SAFETY: only threads of the main Ractor are given a state, and a thread holds the
            // GVL during its own SUSPENDED and RESUMED.
            let gvl = || unsafe { Gvl::assume() };
            match event {
                rb_sys::RUBY_INTERNAL_THREAD_EVENT_SUSPENDED => O::suspended(gvl(), thread, state),
                rb_sys::RUBY_INTERNAL_THREAD_EVENT_RESUMED => O::resumed(gvl(), thread, state),
                _ => {}
            }
        }
    });
}

fn ready<O: Observer>(thread: Thread, at: Nanos) {
    O::slot().get(thread).into_iter().for_each(|state| O::ready(thread, state, at));
}

unsafe extern "C" fn on_life<O: Observer>(event: rb_event_flag_t, _: VALUE, _: VALUE, _: ID, _: VALUE) {
    contain(|| {
        // SAFETY: ordinary events fire on a running Ruby thread.
        let Some(at) = (unsafe { Safepoint::if_main_ractor() }) else { return };
        if event == rb_sys::RUBY_EVENT_THREAD_BEGIN {
            O::thread_began(at);
        } else if let Some(state) = O::slot().get(Thread::current(&at.gvl())) {
            O::thread_ended(at, state);
            O::running().withdraw();
        }
    });
}

unsafe extern "C" fn on_pause<O: Observer>(event: rb_event_flag_t, _: VALUE, _: VALUE, _: ID, _: VALUE) {
    // SAFETY: the collector runs on a Ruby thread.
    let gvl = || unsafe { Gvl::if_main_ractor() };
    contain(|| match event {
        rb_sys::RUBY_INTERNAL_EVENT_GC_ENTER => gvl().into_iter().for_each(O::gc_entered),
        rb_sys::RUBY_INTERNAL_EVENT_GC_START => gvl().into_iter().for_each(O::marking_began),
        rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK => compaction::marking_ended(),
        _ => {
            compaction::pause_ended(ready::<O>);
            gvl().into_iter().for_each(O::gc_exited);
        }
    });
}
