//! Copies the stack of a running thread from outside, so that it is neither stopped nor met only
//! at its safepoints.
//!
//! It reads where the top frame is, and then the frames. So although a call or a return can tear the
//! copy, each word in it was written for a frame that was live meanwhile. What such a word leads to
//! stays until the collector next marks, and a marking waits for a copy that is under way.

use std::ptr::read_volatile;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use corkscrews_core::model::DEEPEST_STACK;
use corkscrews_core::recorder::{Batch, Code, ControlFrame, Environment, FrameReader, Glance, Slot};
use corkscrews_core::{MICROSECOND, Nanos};

use super::code;
use super::control::{self, Context, Layout, NativeThread};
use super::pins::{self, Copying};
use super::threads::Thread;
use crate::os::{self, system};

const FRAME_BYTES: u64 = size_of::<ControlFrame>() as u64;
const PAGE: u64 = 4096;
/// JIT code that has made no call for this long is in a loop.
const SHORTEST_LOOP: Nanos = 3 * MICROSECOND;

/// The thread that holds the GVL, as the copier finds it.
pub struct RunningThread(AtomicU64);

impl RunningThread {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn set(&self, thread: Thread) {
        self.0.store(control::native(thread) as u64, Release);
    }

    /// Before it hands the GVL over.
    pub fn clear(&self) {
        self.0.store(0, Release);
    }

    /// Before its stack can go.
    pub(super) fn withdraw(&self) {
        self.clear();
        pins::await_copy();
    }
}

/// Pages that the kernel has found readable since the last marking. An early Ruby 3.3 can publish a
/// frame before it has filled it, so no address outside the stack is followed on trust.
pub(super) struct ReadablePages([u64; 64]);

impl Default for ReadablePages {
    fn default() -> Self {
        Self([u64::MAX; 64])
    }
}

impl ReadablePages {
    /// `None` unless all of them can be read.
    ///
    /// # Safety
    /// No marking has happened since this was made, and none does during the call.
    pub(super) unsafe fn words<const N: usize>(&mut self, address: u64) -> Option<[u64; N]> {
        let last = address.checked_add(8 * N as u64 - 8).filter(|_| address.is_multiple_of(8))?;
        for page in [address / PAGE, last / PAGE] {
            let known = &mut self.0[page as usize % 64];
            *known = (*known == page || system().is_readable(page * PAGE)).then_some(page)?;
        }
        // SAFETY: the words are aligned and mapped, and any bits are an integer.
        Some(unsafe { read_volatile(address as *const [u64; N]) })
    }
}

/// Lets the monitor of this process, and no other thread, read the VM's memory without the GVL.
#[derive(Clone, Copy)]
pub struct Onlooker {
    pid: u32,
}

impl Onlooker {
    /// `None` where the processor may reorder the VM's stores.
    pub fn new(_: Layout) -> Option<Self> {
        system().can_copy_stacks().then(|| Self { pid: std::process::id() })
    }
}

impl Glance for Onlooker {
    fn method_within(&self, word: u64, markings: u64) -> Option<u64> {
        let _copying = Copying::begin(self.pid).filter(|it| it.markings == markings)?;
        // SAFETY: a marking waits for `_copying`.
        unsafe { ReadablePages::default().words(word) }.and_then(code::method_within)
    }

    fn line(&self, code: Code, counter: u64) -> Option<u32> {
        // SAFETY: the code is pinned, and its lines never change. Compaction, which locks pages, waits for a copy.
        Copying::begin(self.pid).map(|_copying| unsafe { code::line(code, counter) })
    }
}

pub struct Copier {
    readers: Vec<FrameReader>,
    frames: Vec<ControlFrame>,
    pages: ReadablePages,
    markings: u64,
    pid: u32,
}

/// What a copy found at the top.
pub enum Top {
    Known,
    /// Perhaps a loop of JIT code, which keeps no counter.
    InLoop(ControlFrame),
}

impl Copier {
    pub fn new(Onlooker { pid }: Onlooker) -> Self {
        let readers = (0..Slot::EACH).map(|_| FrameReader::default()).collect();
        let (frames, pages, markings) = Default::default();
        Self { readers, frames, pages, markings, pid }
    }

    /// Appends the stack to `batch`, all of which must reach the recorder. A marking waits for that while the
    /// `Copying` lives. `None` if no stack could be had.
    pub fn copy(&mut self, running: &RunningThread, slot: Slot, batch: &mut Batch) -> Option<(Top, Copying)> {
        let copying = Copying::begin(self.pid)?;
        if std::mem::replace(&mut self.markings, copying.markings) != copying.markings {
            self.pages = ReadablePages::default();
        }
        let thread = running.0.load(Acquire) as *const NativeThread;
        // SAFETY: the thread was running once the copy had begun. It and its fiber's context are freed only
        // after a marking, and its stack only after that or `withdraw`, which all wait for the copy. A
        // fiber's stack goes back to a pool that stays mapped. The bounds are checked, as they can be torn.
        unsafe {
            let context = read_volatile(&raw const thread.as_ref()?.context).as_ref().map(std::ptr::from_ref)?;
            let Context { stack, words, frame } = read_volatile(context);
            let (start, top) = (stack as u64, frame as u64);
            let end = start.checked_add((words as u64).checked_mul(8)?)?.checked_sub(FRAME_BYTES)?;
            (start != 0 && (start..end).contains(&top) && (end - top).is_multiple_of(FRAME_BYTES)).then_some(())?;
            self.pages.words::<1>(end)?;
            let count = ((end - top) / FRAME_BYTES).min(DEEPEST_STACK as u64 + 1) as usize;
            self.frames.clear();
            self.frames.extend((0..count).map(|depth| read_volatile(frame.add(depth))));
            let read = |base: u64| match base.checked_sub(16)? {
                first if first >= start && base < end && base.is_multiple_of(8) => {
                    Some(read_volatile(first as *const Environment))
                }
                first => self.pages.words(first),
            };
            let reader = &mut self.readers[slot.index()];
            batch.push_stack(slot, self.markings, false, |added| reader.read(&self.frames, pins::era(), read, added));
            let copied = self.frames[0];
            let is_unmoved = || {
                read_volatile(&raw const (*context).frame) == frame
                    && read_volatile(&raw const (*frame).counter) == copied.counter
            };
            let is_in_loop = copied.body != 0 && copied.jit_return != 0 && {
                let deadline = os::now() + SHORTEST_LOOP;
                while is_unmoved() && os::now() < deadline {}
                // Most are in a slow instruction, which has saved its counter.
                is_unmoved() && code::may_loop(copied.body, |at| self.pages.words(at).map(|[word]| word)) == Some(true)
            };
            Some((if is_in_loop { Top::InLoop(copied) } else { Top::Known }, copying))
        }
    }
}
