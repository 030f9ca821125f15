//! Captures stacks, and names frames from the VM's own tables.

use std::ops::Range;

use corkscrews_core::model::DEEPEST_STACK;
use corkscrews_core::model::Frame;
use corkscrews_core::runtime::stack_table::RawFrame;
use rb_sys::VALUE;

use super::names::text;
use super::{Gvl, Pins, Safepoint, Thread};

pub struct FrameBuffer {
    frames: Box<[VALUE]>,
    lines: Box<[i32]>,
}

/// The frames of a thread that cannot run while we hold the GVL, so they stay alive. The collector
/// can still move them, until they are pinned.
#[derive(PartialEq)]
pub struct Capture<'a> {
    pub(super) frames: &'a [VALUE],
    pub(super) lines: &'a [i32],
    pub(super) cut: bool,
}

/// A capture that its pins keep alive. Drop it when they are cleared.
pub struct SavedCapture(Box<[VALUE]>, Box<[i32]>, bool);

impl SavedCapture {
    pub fn capture(&self) -> Capture<'_> {
        Capture { frames: &self.0, lines: &self.1, cut: self.2 }
    }
}

impl FrameBuffer {
    pub fn new() -> Self {
        Self { frames: vec![0; DEEPEST_STACK + 1].into(), lines: vec![0; DEEPEST_STACK + 1].into() }
    }

    /// Allocates nothing, so a scheduler hook may call it.
    pub fn capture<'a>(&'a mut self, _: Gvl, thread: Thread<'a>) -> Capture<'a> {
        self.capture_at_most(thread, usize::MAX)
    }

    fn capture_at_most<'a>(&'a mut self, thread: Thread<'a>, limit: usize) -> Capture<'a> {
        let limit = limit.min(self.frames.len()) as i32;
        let (frames, lines) = (self.frames.as_mut_ptr(), self.lines.as_mut_ptr());
        // SAFETY: both buffers hold `limit` entries, and the GVL keeps the thread's stack still.
        let depth = unsafe { rb_sys::rb_profile_thread_frames(thread.0, 0, limit, frames, lines) } as usize;
        let kept = depth.min(DEEPEST_STACK);
        Capture { frames: &self.frames[..kept], lines: &self.lines[..kept], cut: depth > kept }
    }

    pub fn capture_current<'a>(&'a mut self, gvl: &'a Gvl) -> Capture<'a> {
        self.capture_innermost(gvl, usize::MAX)
    }

    pub(super) fn capture_innermost<'a>(&'a mut self, gvl: &'a Gvl, limit: usize) -> Capture<'a> {
        let capture = self.capture_at_most(Thread::current(gvl), limit);
        let (depth, cut) = (capture.frames.len(), capture.cut);
        // Before Ruby 4.0, a top frame that YJIT pushed has line 0. From 4.0, that means a bad counter.
        if rb_sys::RUBY_API_VERSION_MAJOR < 4 && capture.lines.first() == Some(&0) && capture.runs_ruby(0) {
            // SAFETY: the frame is on our own stack, and the call allocates nothing.
            self.lines[0] = unsafe { rb_sys::rb_sourceline() };
        }
        Capture { frames: &self.frames[..depth], lines: &self.lines[..depth], cut }
    }
}

impl Capture<'_> {
    /// The frames at these depths, counted from the innermost.
    pub fn innermost(self, depths: Range<usize>) -> Self {
        let depths = depths.start.min(self.frames.len())..depths.end.min(self.frames.len());
        Self { frames: &self.frames[depths.clone()], lines: &self.lines[depths], cut: false }
    }

    pub(super) fn runs_ruby(&self, index: usize) -> bool {
        // SAFETY: the frame is alive, and the call allocates nothing.
        self.lines[index] != 0 || !rb_sys::NIL_P(unsafe { rb_sys::rb_profile_frame_path(self.frames[index]) })
    }

    pub fn save(&self, gvl: Gvl, pins: &Pins) -> SavedCapture {
        pins.pin(gvl, self.frames.iter().copied());
        SavedCapture(self.frames.into(), self.lines.into(), self.cut)
    }

    pub fn root_first(&self) -> impl DoubleEndedIterator<Item = RawFrame> + Clone {
        let frames = self.frames.iter().zip(self.lines).map(|(&address, &line)| RawFrame { address, line });
        frames.chain(self.cut.then_some(RawFrame::CUT)).rev()
    }

    /// Pins and names each frame that `is_known` does not know.
    pub fn describe_new(&self, at: Safepoint, pins: &Pins, is_known: impl Fn(u64) -> bool) -> Vec<(u64, Frame)> {
        let mut new: Vec<_> = self.frames.iter().copied().filter(|frame| !is_known(*frame)).collect();
        new.sort_unstable();
        new.dedup();
        // All of them first, because naming one can start a collection that moves the others.
        pins.pin(at.gvl(), new.iter().copied());
        // SAFETY: the frames came from the VM, and are pinned.
        new.into_iter().map(|frame| (frame, unsafe { describe(at, frame) })).collect()
    }
}

/// # Safety
/// `frame` came from `rb_profile_frames`, and is pinned.
unsafe fn describe(_: Safepoint, frame: VALUE) -> Frame {
    // SAFETY: these read the VM's tables and call no method. Each result is copied before the
    // next call can collect it.
    unsafe {
        let owner = text(rb_sys::rb_profile_frame_classpath(frame));
        let name = match owner.zip(text(rb_sys::rb_profile_frame_method_name(frame))) {
            Some((owner, method)) => {
                let singleton = rb_sys::TEST(rb_sys::rb_profile_frame_singleton_method_p(frame));
                // One object's own methods are named as a trace names them, without its address.
                let object =
                    owner.rsplit_once(":0x").filter(|(class, _)| singleton && !["#<Class", "#<Module"].contains(class));
                let owner = object.map_or(owner.clone(), |(class, _)| format!("{class}>"));
                format!("{owner}{}{method}", if singleton { '.' } else { '#' })
            }
            None => text(rb_sys::rb_profile_frame_label(frame)).unwrap_or_else(|| "(unknown)".into()),
        };
        let Some(path) = text(rb_sys::rb_profile_frame_path(frame)) else {
            return Frame { name, ..Frame::default() };
        };
        let file = text(rb_sys::rb_profile_frame_absolute_path(frame)).unwrap_or(path);
        let line = rb_sys::rb_profile_frame_first_lineno(frame);
        let line = if rb_sys::FIXNUM_P(line) { u32::try_from(rb_sys::FIX2LONG(line)).unwrap_or(0) } else { 0 };
        Frame { name, file, line, in_scope: false }
    }
}
