//! Stacks through CRuby's public API, for `Sampler.sample_current` and for a Ruby with no `Layout`.

use corkscrews_core::model::{DEEPEST_STACK, Frame};
use corkscrews_core::recorder::{Code, RawFrame};
use rb_sys::VALUE;

use super::gvl::{Gvl, Safepoint};
use super::names::text;
use super::pins::Pins;
use super::threads::Thread;

/// Root first. Each has the API's frame as its method, and its line as its counter.
pub(super) fn list(gvl: Gvl, thread: Thread, limit: usize) -> Vec<RawFrame> {
    let (mut frames, mut lines) = (vec![0; limit + 1], vec![0; limit + 1]);
    // SAFETY: both buffers hold that many entries, the GVL keeps the stack still, and nothing allocates.
    unsafe {
        let depth =
            rb_sys::rb_profile_thread_frames(thread.0, 0, limit as i32 + 1, frames.as_mut_ptr(), lines.as_mut_ptr());
        frames.truncate(depth as usize);
        // Before Ruby 4.0, a top frame that YJIT pushed has line 0.
        let is_in_ruby = frames.first().is_some_and(|top| !rb_sys::NIL_P(rb_sys::rb_profile_frame_path(*top)));
        if is_in_ruby && lines[0] == 0 && thread == Thread::current(&gvl) {
            lines[0] = rb_sys::rb_sourceline();
        }
    }
    let raw =
        |(&method, &line): (&VALUE, &i32)| RawFrame { code: Code { body: 0, method }, counter: line.max(0) as u64 };
    let cut = (frames.len() > DEEPEST_STACK).then_some(RawFrame::CUT);
    cut.into_iter().chain(frames.iter().zip(&lines).take(limit).rev().map(raw)).collect()
}

/// The calling thread's, innermost first, each with its line.
pub fn innermost_frames(at: Safepoint, count: usize) -> Vec<(Frame, u32)> {
    let (gvl, pins) = (at.gvl(), Pins::new(at));
    let raw = list(gvl, Thread::current(&gvl), count);
    // All of them first, because naming one can start a collection that moves the others.
    pins.pin(gvl, raw.iter().map(|it| it.code.method));
    // SAFETY: the frames came from the VM, and are pinned.
    let frames = raw.iter().rev().map(|it| (unsafe { describe(at, it.code.method) }, it.counter as u32)).collect();
    pins.release(gvl);
    frames
}

/// # Safety
/// `frame` came from `list`, and is pinned.
pub(super) unsafe fn describe(_: Safepoint, frame: VALUE) -> Frame {
    // SAFETY: these read the VM's tables and call no method. Each result is copied before the
    // next call can collect it.
    unsafe {
        let owner = text(rb_sys::rb_profile_frame_classpath(frame));
        let name = match owner.zip(text(rb_sys::rb_profile_frame_method_name(frame))) {
            Some((owner, method)) => {
                let is_singleton = rb_sys::TEST(rb_sys::rb_profile_frame_singleton_method_p(frame));
                format!("{owner}{}{method}", if is_singleton { '.' } else { '#' })
            }
            None => text(rb_sys::rb_profile_frame_label(frame)).unwrap_or_else(|| "(unknown)".into()),
        };
        let Some(path) = text(rb_sys::rb_profile_frame_path(frame)) else { return Frame::synthetic(name) };
        let file = text(rb_sys::rb_profile_frame_absolute_path(frame)).unwrap_or(path);
        let line = rb_sys::rb_profile_frame_first_lineno(frame);
        let line = if rb_sys::FIXNUM_P(line) { u32::try_from(rb_sys::FIX2LONG(line)).unwrap_or(0) } else { 0 };
        Frame { name, file, line, in_scope: false }
    }
}
