//! The VM's own control frames. The few words used lie alike in Ruby 3.3, 3.4 and 4.0.

use rb_sys::VALUE;

use super::{Gvl, Thread};

/// `rb_control_frame_t`.
#[repr(C)]
pub(super) struct ControlFrame {
    pub counter: u64,
    values_end: *const VALUE,
    code: VALUE,
    pub receiver: VALUE,
    environment: *const VALUE,
    block_and_jit_return: [u64; 2],
}

/// The start of `rb_thread_t`.
#[repr(C)]
struct NativeThread {
    list: [u64; 2],
    object: VALUE,
    ractor_vm_and_native: [u64; 3],
    context: *const Context,
}

/// The start of `rb_execution_context_t`. Values grow up from the stack's start, and frames down from its end.
#[repr(C)]
struct Context {
    stack: *const VALUE,
    words: usize,
    frame: *const ControlFrame,
}

impl ControlFrame {
    /// Its method entry, or something that holds or lacks one.
    #[inline(always)]
    pub fn method_key(&self) -> VALUE {
        // SAFETY: every frame has an environment, with this slot two below its base.
        unsafe { *self.environment.sub(2) }
    }

    /// The same, or for a block, that of the code around it, after which the VM names the block.
    pub fn owner_key(&self) -> VALUE {
        const OUTERMOST: VALUE = 0x2;
        let mut environment = self.environment;
        // SAFETY: an environment's base holds its flags, and unless it is the outermost, the slot
        // below holds the next one's tagged address.
        unsafe {
            while *environment.sub(2) == 0 && *environment & OUTERMOST == 0 {
                environment = (*environment.sub(1) & !3) as *const VALUE;
            }
            *environment.sub(2)
        }
    }

    /// JIT code leaves the counter of a C frame unset.
    pub fn runs_ruby(&self) -> bool {
        const C_FRAME: VALUE = 0x80;
        // SAFETY: an environment's base holds its flags.
        self.counter != 0 && unsafe { *self.environment } & C_FRAME == 0
    }
}

/// Proof that this Ruby's structures are as expected.
#[derive(Clone, Copy)]
pub(super) struct Layout(());

impl Layout {
    /// `None` on a later Ruby, or on a debug build, whose frames are larger.
    pub fn check(gvl: Gvl) -> Option<Self> {
        let thread = Thread::current(&gvl);
        // SAFETY: the series are known, each word is vouched for before the next is followed, and the
        // frames are read within their stack.
        let is_known = (rb_sys::RUBY_API_VERSION_MAJOR, rb_sys::RUBY_API_VERSION_MINOR) <= (4, 0)
            && unsafe {
                (*native(thread)).object == thread.0 && {
                    let (start, frames) = ((*(*native(thread)).context).stack, Self(()).frames(&gvl));
                    let values = start..frames.as_ptr().cast();
                    frames.len() > 2 && frames.iter().skip(1).all(|frame| values.contains(&frame.values_end))
                }
            };
        is_known.then_some(Self(()))
    }

    /// The calling fiber's frames, innermost first, less the dummy at the root.
    pub fn frames(self, gvl: &Gvl) -> &[ControlFrame] {
        // SAFETY: the frames stay as they are until the caller returns to Ruby.
        unsafe {
            let Context { stack, words, frame } = *(*native(Thread::current(gvl))).context;
            if frame.is_null() {
                return &[];
            }
            let count = (stack.add(words) as usize).saturating_sub(frame as usize) / size_of::<ControlFrame>();
            std::slice::from_raw_parts(frame, count.saturating_sub(1))
        }
    }
}

fn native(thread: Thread) -> *const NativeThread {
    // SAFETY: a Thread is typed data.
    unsafe { rb_sys::RTYPEDDATA_GET_DATA(thread.0).cast() }
}
