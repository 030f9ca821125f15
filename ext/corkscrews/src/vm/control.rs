//! The VM's own stacks. The few words used lie alike in Ruby 3.3, 3.4 and 4.0.

use std::num::NonZeroU64;
use std::sync::OnceLock;

use corkscrews_core::recorder::{ControlFrame, Environment, FrameReader, RawFrame};
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use rb_sys::VALUE;

use super::gvl::{Gvl, Safepoint};
use super::threads::Thread;

/// The start of `rb_thread_t`.
#[repr(C)]
pub(super) struct NativeThread {
    list: [u64; 2],
    object: VALUE,
    ractor_vm_and_native: [u64; 3],
    pub context: *const Context,
}

/// The start of `rb_execution_context_t`. Values grow up from the stack's start, and frames down from its end.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Context {
    pub stack: *const VALUE,
    pub words: usize,
    pub frame: *const ControlFrame,
}

/// What follows that.
#[repr(C)]
pub(super) struct Interrupts {
    context: Context,
    tag: u64,
    flags: u32,
    pub mask: u32,
}

/// The start of `rb_trace_arg_t`.
#[repr(C)]
pub(super) struct Argument {
    pub event: u32,
    pub context: NonZeroU64,
    pub frame: *const ControlFrame,
    pub receiver: VALUE,
    names_and_owner: [u64; 3],
    pub object: VALUE,
}

/// The start of `rb_method_definition_t`, to which the third word of a method entry points.
#[repr(C)]
pub(super) struct Definition {
    pub kind: u8,
    pub body: VALUE,
    rest_of_body: [u64; 2],
    pub original_name: rb_sys::ID,
}

/// The start of `struct rb_io`. `rb_io_descriptor` raises for a closed one.
#[repr(C)]
struct Io {
    object: VALUE,
    stream: *const libc::FILE,
    descriptor: i32,
}

/// The frame's method entry, or something that holds or lacks one.
///
/// # Safety
/// The frame is on the stack of a thread that cannot run meanwhile.
#[inline(always)]
pub(super) unsafe fn method_key(frame: &ControlFrame) -> VALUE {
    // SAFETY: every frame has an environment, with this slot two below its base.
    unsafe { *(frame.environment as *const VALUE).sub(2) }
}

/// Proof that this Ruby's structures are as expected.
#[derive(Clone, Copy)]
pub struct Layout(());

static LAYOUT: OnceLock<Layout> = OnceLock::new();

/// Refuses an unknown series. A debug build, whose frames are larger, only gets no `Layout`.
pub(super) fn check_layout(
    ruby: &magnus::Ruby,
    has_known_code: unsafe fn(&[ControlFrame]) -> bool,
) -> Result<(), magnus::Error> {
    let series = (rb_sys::RUBY_API_VERSION_MAJOR, rb_sys::RUBY_API_VERSION_MINOR);
    if ![(3, 3), (3, 4), (4, 0)].contains(&series) {
        let text = format!("Corkscrews knows CRuby 3.3, 3.4 and 4.0, and this is {}.{}", series.0, series.1);
        return Err(magnus::Error::new(ruby.exception_load_error(), text));
    }
    let Some(gvl) = Safepoint::of(ruby).map(Safepoint::gvl) else { return Ok(()) };
    let file: magnus::Value = ruby.class_file().funcall("open", ("/dev/null",))?;
    let (thread, descriptor) = (Thread::current(&gvl), file.funcall::<_, _, i32>("fileno", ())?);
    // SAFETY: the series is known, each word is vouched for before the next is followed, and the
    // frames are read within their stack.
    let is_known = unsafe {
        (*native(thread)).object == thread.0 && Layout(()).descriptor(file.as_raw()) == descriptor && {
            let (start, frames) = ((*(*native(thread)).context).stack as u64, Layout(()).frames(&gvl, thread));
            let values = start..frames.as_ptr() as u64;
            !frames.is_empty()
                && frames.iter().all(|frame| values.contains(&frame.values_end))
                && has_known_code(frames)
        }
    };
    if is_known {
        LAYOUT.get_or_init(|| Layout(()));
    }
    file.funcall::<_, _, magnus::Value>("close", ()).map(drop)
}

impl Layout {
    pub fn get() -> Option<Self> {
        LAYOUT.get().copied()
    }

    /// The stack of the thread's current fiber, which cannot change while the caller holds the GVL.
    pub(super) fn read(
        self,
        gvl: Gvl,
        thread: Thread,
        reader: &mut FrameReader,
        era: u64,
        added: &mut Vec<RawFrame>,
    ) -> usize {
        // SAFETY: these are the bases of live frames' environments, and of those around them.
        let read = |base: u64| Some(unsafe { *((base - 16) as *const Environment) });
        reader.read(self.frames(&gvl, thread), era, read, added)
    }

    /// The address of the instructions that the calling thread is in, or 0.
    pub fn innermost_body(self, gvl: Gvl) -> u64 {
        self.frames(&gvl, Thread::current(&gvl)).first().map_or(0, |frame| frame.body)
    }

    /// -1 for one that is closed, or not opened yet.
    ///
    /// # Safety
    /// `io` is a live IO.
    pub(super) unsafe fn descriptor(self, io: VALUE) -> i32 {
        // SAFETY: its pointer is null until it is initialized.
        unsafe { (*(io as *const rb_sys::RFile)).fptr.cast::<Io>().as_ref().map_or(-1, |io| io.descriptor) }
    }

    /// Innermost first, less the dummy at the root.
    pub(super) fn frames<'a>(self, _: &'a Gvl, thread: Thread<'a>) -> &'a [ControlFrame] {
        // SAFETY: the frames stay as they are until the caller returns to Ruby.
        unsafe { frames_of((*native(thread)).context) }
    }
}

impl Argument {
    /// Where the innermost Ruby code is, which tells one site from another. 0 if there is none nearby.
    ///
    /// # Safety
    /// The event is live, and there is a `Layout`.
    #[inline(always)]
    pub(super) unsafe fn innermost_counter(&self) -> u64 {
        const NEARBY: usize = 8;
        // SAFETY: it is the context of the thread that the event is on, and frames are read within its stack.
        unsafe {
            let Context { stack, words, frame } = *(self.context.get() as *const Context);
            let last = stack.wrapping_add(words) as usize;
            let last = last.min((frame as usize).wrapping_add(NEARBY * size_of::<ControlFrame>()));
            let mut frame = frame;
            while !frame.is_null() && (frame as usize) < last {
                if (*frame).counter != 0 {
                    return (*frame).counter;
                }
                frame = frame.add(1);
            }
            0
        }
    }
}

/// # Safety
/// The context is live, and its frames stay as they are during `'a`.
#[inline(always)]
unsafe fn frames_of<'a>(context: *const Context) -> &'a [ControlFrame] {
    // SAFETY: passed on to the caller.
    unsafe {
        let Context { stack, words, frame } = *context;
        if frame.is_null() || stack.is_null() {
            return &[];
        }
        let count = (stack.add(words) as usize).saturating_sub(frame as usize) / size_of::<ControlFrame>();
        std::slice::from_raw_parts(frame, count.saturating_sub(1))
    }
}

pub(super) fn native(thread: Thread) -> *const NativeThread {
    // SAFETY: a Thread is typed data.
    unsafe { rb_sys::RTYPEDDATA_GET_DATA(thread.0).cast() }
}
