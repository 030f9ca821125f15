//! The VM's own stacks. The few words used lie alike in Ruby 3.3, 3.4 and 4.0.

use std::sync::OnceLock;

use corkscrews_core::model::DEEPEST_STACK;
use corkscrews_core::runtime::stack_table::{Code, RawFrame};
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use rb_sys::VALUE;

use super::gvl::{Gvl, Safepoint};
use super::threads::Thread;

/// In the flags at an environment's base.
const KIND_MASK: VALUE = 0x7fff_0001;
const DUMMY_FRAME: VALUE = 0x7999_0001;
const OUTERMOST: VALUE = 0x2;
const DEFINED_BY_BLOCK: VALUE = 0x40;
const C_FRAME: VALUE = 0x80;
/// Set in a code's body when that is the block given to `define_method`.
pub(super) const IS_METHOD_BODY: u64 = 1;
const DEEPEST_NESTING: usize = 64;

/// `rb_control_frame_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct ControlFrame {
    pub counter: u64,
    pub values_end: u64,
    pub body: VALUE,
    pub receiver: VALUE,
    pub environment: u64,
    pub block_and_jit_return: [u64; 2],
}

/// The start of `rb_thread_t`.
#[repr(C)]
pub(super) struct NativeThread {
    list: [u64; 2],
    object: VALUE,
    ractor_vm_and_native: [u64; 3],
    pub context: *const Context,
}

/// The start of `rb_execution_context_t`. Values grow up from the stack's start, and frames down from its end.
#[repr(C)]
pub(super) struct Context {
    stack: *const VALUE,
    words: usize,
    frame: *const ControlFrame,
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

/// The three words that end at an environment's base: what holds its method, the tagged address of
/// the environment around it, and its flags.
pub(super) type Environment = [u64; 3];

impl ControlFrame {
    /// Its method entry, or something that holds or lacks one.
    #[inline(always)]
    pub fn method_key(&self) -> VALUE {
        // SAFETY: every frame has an environment, with this slot two below its base.
        unsafe { *(self.environment as *const VALUE).sub(2) }
    }
}

/// Lists `frames`, which come innermost first, from the root. It ends before any that `read` cannot
/// explain. A block's method is that of the code around it.
pub(super) fn list_frames(
    frames: impl DoubleEndedIterator<Item = ControlFrame> + ExactSizeIterator,
    is_cut: bool,
    mut read: impl FnMut(u64) -> Option<Environment>,
    list: &mut Vec<RawFrame>,
) {
    list.clear();
    list.extend(is_cut.then_some(RawFrame::CUT));
    for frame in frames.rev() {
        let Some(own @ [_, _, flags]) = read(frame.environment).filter(|[.., flags]| is_frame_kind(*flags)) else {
            return;
        };
        let (mut around, mut depth) = (own, 0);
        while around[2] & (OUTERMOST | DEFINED_BY_BLOCK) == 0 && depth < DEEPEST_NESTING {
            let outer = (around[1] & 3 == 1).then(|| read(around[1] & !3)).flatten();
            (around, depth) =
                (outer.filter(|[.., flags]| is_frame_kind(*flags)).unwrap_or([0, 0, OUTERMOST]), depth + 1);
        }
        let (method, counter) = (around[0], frame.counter);
        let body = frame.body | if flags & DEFINED_BY_BLOCK == 0 { 0 } else { IS_METHOD_BODY };
        match flags {
            _ if flags & KIND_MASK == DUMMY_FRAME => {}
            _ if flags & C_FRAME != 0 => {
                list.extend((method != 0).then_some(RawFrame { code: Code { body: 0, method }, counter: 0 }))
            }
            _ if frame.body == 0 => return,
            _ => list.push(RawFrame { code: Code { body, method }, counter }),
        }
    }
}

fn is_frame_kind(flags: VALUE) -> bool {
    matches!((flags & KIND_MASK) >> 16, 0x1111 | 0x2222 | 0x3333 | 0x4444 | 0x5555 | 0x6666 | 0x7777 | 0x7888 | 0x7999)
        && flags & 1 == 1
        && flags >> 32 == 0
}

/// Proof that this Ruby's structures are as expected.
#[derive(Clone, Copy)]
pub struct Layout(());

static LAYOUT: OnceLock<Layout> = OnceLock::new();

/// Refuses an unknown series. A debug build, whose frames are larger, only gets no `Layout`.
pub(super) fn check_layout(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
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
            !frames.is_empty() && frames.iter().all(|frame| values.contains(&frame.values_end))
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
    pub(super) fn list(self, gvl: Gvl, thread: Thread, list: &mut Vec<RawFrame>) {
        let frames = self.frames(&gvl, thread);
        // SAFETY: these are the bases of live frames' environments, and of those around them.
        let read = |base: u64| Some(unsafe { *((base - 16) as *const Environment) });
        list_frames(frames.iter().take(DEEPEST_STACK).copied(), frames.len() > DEEPEST_STACK, read, list);
    }

    /// Where the innermost Ruby code is, which tells one site from another. 0 if there is none nearby.
    #[inline]
    pub(super) fn innermost_counter(self, gvl: Gvl, thread: Thread) -> u64 {
        self.frames(&gvl, thread).iter().take(8).map(|frame| frame.counter).find(|it| *it != 0).unwrap_or(0)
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
    fn frames<'a>(self, _: &'a Gvl, thread: Thread<'a>) -> &'a [ControlFrame] {
        // SAFETY: the frames stay as they are until the caller returns to Ruby.
        unsafe {
            let Context { stack, words, frame } = *(*native(thread)).context;
            if frame.is_null() || stack.is_null() {
                return &[];
            }
            let count = (stack.add(words) as usize).saturating_sub(frame as usize) / size_of::<ControlFrame>();
            std::slice::from_raw_parts(frame, count.saturating_sub(1))
        }
    }
}

pub(super) fn native(thread: Thread) -> *const NativeThread {
    // SAFETY: a Thread is typed data.
    unsafe { rb_sys::RTYPEDDATA_GET_DATA(thread.0).cast() }
}
