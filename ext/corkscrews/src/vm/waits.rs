//! What the calling thread is about to wait for. A scheduler hook may ask.

use super::control::Layout;
use super::gvl::Gvl;
use super::threads::Thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    /// The thread has no frame: it is beginning or ending.
    None,
    Io {
        object: u64,
        descriptor: i32,
    },
    /// As in `IO.select`.
    IoClass,
    ProcessModule,
    Other,
}

/// The receiver of the innermost method of the thread, which is the calling one.
pub fn receiver(gvl: Gvl, thread: Thread) -> Receiver {
    // SAFETY: the holder of a GVL is a running thread, and a frame keeps its receiver alive.
    unsafe {
        let object = match Layout::get() {
            Some(layout) => layout.frames(&gvl, thread).first().map(|frame| frame.receiver),
            None => innermost_receiver(),
        };
        let Some(object) = object else { return Receiver::None };
        match object {
            object if rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_FILE) => {
                Receiver::Io { object, descriptor: Layout::get().map_or(-1, |layout| layout.descriptor(object)) }
            }
            object if object == rb_sys::rb_cIO => Receiver::IoClass,
            object if object == rb_sys::rb_mProcess => Receiver::ProcessModule,
            _ => Receiver::Other,
        }
    }
}

/// The process that the calling thread last waited for, as `$?` has it.
pub fn last_reaped(_: Gvl) -> Option<u32> {
    // SAFETY: it reads a field of the calling thread. A status is typed data that starts with the id.
    unsafe {
        let status = rb_sys::rb_last_status_get();
        let is_status = Layout::get().is_some() && rb_sys::RB_TYPE_P(status, rb_sys::ruby_value_type::RUBY_T_DATA);
        u32::try_from(*is_status.then(|| rb_sys::RTYPEDDATA_GET_DATA(status).cast::<i32>().as_ref())??).ok()
    }
}

/// Whether the thread is in its fiber scheduler's own loop.
pub fn is_between_fibers(_: Gvl) -> bool {
    // SAFETY: both read a field of the calling thread.
    unsafe { !rb_sys::NIL_P(rb_sys::rb_fiber_scheduler_get()) && rb_sys::NIL_P(rb_sys::rb_fiber_scheduler_current()) }
}

/// # Safety
/// The caller is a running thread, of any Ractor.
pub(super) unsafe fn innermost_receiver() -> Option<rb_sys::VALUE> {
    // SAFETY: `rb_current_receiver` raises only with no frame.
    unsafe {
        (rb_sys::rb_profile_frames(0, 1, &mut 0, std::ptr::null_mut()) > 0).then(|| rb_sys::rb_current_receiver())
    }
}
