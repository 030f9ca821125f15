//! Captures the calling thread's stack, asking the VM only about frames that have changed.
//!
//! Most of a deep stack is as it was a sample ago, and finding each frame's line takes several
//! reads that miss the cache. Comparing two words of each frame takes a fifth of the time.

use corkscrews_core::model::DEEPEST_STACK;
use rb_sys::VALUE;

use super::control::{ControlFrame, Layout};
use super::{Capture, FrameBuffer, Gvl};

/// A control frame of the last stack.
struct Mark {
    counter: u64,
    owner_key: VALUE,
    /// For one that runs Ruby, how many captured frames there are from the root down to it. The VM
    /// leaves some of the others out.
    depth: Option<usize>,
}

pub struct Walker {
    layout: Option<Layout>,
    /// Root first.
    marks: Vec<Mark>,
    /// The last capture, which ends where these do.
    frames: Box<[VALUE]>,
    lines: Box<[i32]>,
}

impl Walker {
    pub fn new(gvl: Gvl) -> Self {
        let (frames, lines) = (vec![0; DEEPEST_STACK].into(), vec![0; DEEPEST_STACK].into());
        Self { layout: Layout::check(gvl), marks: Vec::new(), frames, lines }
    }

    pub fn forget(&mut self) {
        self.marks.clear();
    }

    /// Before anything allocates, the caller pins the captured frames, and keeps them so until it
    /// calls `forget`: the next capture repeats them.
    pub fn capture<'a>(&'a mut self, gvl: &'a Gvl, buffer: &'a mut FrameBuffer) -> Capture<'a> {
        let stack = self.layout.map_or(&[][..], |layout| layout.frames(gvl));
        if stack.is_empty() || stack.len() > DEEPEST_STACK {
            return buffer.capture_current(gvl);
        }
        let kept = self.keep_unchanged(&stack[1..]);
        let changed = &stack[..stack.len() - self.marks.len()];
        // Where the VM leaves frames out, this runs on into the kept ones, the first of which runs Ruby.
        let top = buffer.capture_innermost(gvl, changed.len());
        let in_ruby = changed.iter().filter(|frame| frame.runs_ruby()).count();
        let count =
            (0..top.frames.len()).filter(|&index| top.runs_ruby(index)).nth(in_ruby).unwrap_or(top.frames.len());

        let place = DEEPEST_STACK - kept - count..DEEPEST_STACK - kept;
        self.frames[place.clone()].copy_from_slice(&top.frames[..count]);
        self.lines[place.clone()].copy_from_slice(&top.lines[..count]);
        let mut depths = (0..count).rev().filter(|&index| top.runs_ruby(index)).map(|index| kept + count - index);
        // JIT code leaves the innermost frame's counter stale, so that one gets no mark.
        self.marks.extend(changed[1..].iter().rev().map(|frame| Mark {
            counter: frame.counter,
            owner_key: frame.owner_key(),
            depth: frame.runs_ruby().then(|| depths.next()).flatten(),
        }));
        Capture { frames: &self.frames[place.start..], lines: &self.lines[place.start..], cut: false }
    }

    /// Drops the marks past the last unchanged frame that runs Ruby, and returns that frame's depth.
    fn keep_unchanged(&mut self, stack: &[ControlFrame]) -> usize {
        let is_same = |(mark, frame): &(&Mark, &ControlFrame)| {
            (mark.counter, mark.owner_key) == (frame.counter, frame.owner_key())
        };
        let same = self.marks.iter().zip(stack.iter().rev()).take_while(is_same).count();
        self.marks
            .truncate(self.marks[..same].iter().rposition(|mark| mark.depth.is_some()).map_or(0, |last| last + 1));
        self.marks.last().and_then(|mark| mark.depth).unwrap_or(0)
    }
}
