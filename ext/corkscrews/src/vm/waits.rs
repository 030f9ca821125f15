//! What the calling thread is about to wait for. A scheduler hook may ask.

use rb_sys::VALUE;

use super::Gvl;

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
    RactorClass,
    Other,
}

/// The start of `struct rb_io`. `rb_io_descriptor` raises for a closed one.
#[repr(C)]
struct Io {
    object: VALUE,
    stream: *const libc::FILE,
    descriptor: i32,
}

/// The receiver of the innermost method.
pub fn receiver(_: Gvl) -> Receiver {
    // SAFETY: `rb_current_receiver` raises only with no frame. A frame keeps its receiver alive, and
    // an IO that is not initialized yet has a null pointer.
    unsafe {
        if rb_sys::rb_profile_frames(0, 1, &mut 0, std::ptr::null_mut()) == 0 {
            return Receiver::None;
        }
        match rb_sys::rb_current_receiver() {
            object if rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_FILE) => {
                let io = (*(object as *const rb_sys::RFile)).fptr.cast::<Io>().as_ref();
                Receiver::Io { object, descriptor: io.map_or(-1, |io| io.descriptor) }
            }
            object if object == rb_sys::rb_cIO => Receiver::IoClass,
            object if object == rb_sys::rb_mProcess => Receiver::ProcessModule,
            object if object == rb_sys::rb_cRactor => Receiver::RactorClass,
            _ => Receiver::Other,
        }
    }
}

/// Whether the thread is in its fiber scheduler's own loop.
pub fn is_between_fibers(_: Gvl) -> bool {
    // SAFETY: both read a field of the calling thread.
    unsafe { !rb_sys::NIL_P(rb_sys::rb_fiber_scheduler_get()) && rb_sys::NIL_P(rb_sys::rb_fiber_scheduler_current()) }
}
