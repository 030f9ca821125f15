//! What an attached process holds, and how hooks borrow it. Only `lifecycle` makes or ends one.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::settings::SegmentName;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::wire::event::Event;

use super::capture::Capture;
use super::context::Setup;
use super::globals::{ENGINE, PROCESS};
use super::phase::Phase;
use super::tracer::Tracer;
use crate::os::Worker;
use crate::vm::{EndedThreads, Gvl, GvlCell, Links, Listener, Safepoint};

pub(super) static ATTACHMENT: GvlCell<Option<Attachment>> = GvlCell::new(None);

pub(super) struct Attachment {
    pub setup: Setup,
    pub mode: Mode,
    pub monitor: Worker,
    pub ended_threads: EndedThreads,
    pub mailbox: SegmentName,
    pub links: Option<Links>,
}

/// What fills the process's mailbox.
pub(super) enum Mode {
    Sampling(Box<Capture>),
    /// A tracer that waits for the warm-up to end. Its hook would slow the program down already.
    WarmingUp(Option<Box<Tracer>>),
    Tracing(Listener<Tracer>),
}

/// Until it has attached in its turn, a child must not touch its parent's mailbox.
pub(super) fn with_attachment<R>(gvl: Gvl, work: impl FnOnce(&mut Attachment) -> R) -> Option<R> {
    ATTACHMENT.with(gvl, |it| it.as_mut().filter(|_| PROCESS.phase.get() != Phase::Forked).map(work)).flatten()
}

pub fn with_capture<R>(gvl: Gvl, work: impl FnOnce(&mut Capture) -> R) -> Option<R> {
    with_capture_unhurried(gvl, |capture| (work(capture), capture.feed.hand_over()).0)
}

/// For records that can wait for a later hook to hand them over.
pub(super) fn with_capture_unhurried<R>(gvl: Gvl, work: impl FnOnce(&mut Capture) -> R) -> Option<R> {
    with_attachment(gvl, |attachment| attachment.mode.capture().map(work)).flatten()
}

pub fn with_tracer(gvl: Gvl, work: impl FnOnce(&mut Tracer)) {
    with_attachment(gvl, |attachment| attachment.mode.with_tracer(gvl, work));
}

/// In any mode.
pub(super) fn announce(gvl: Gvl, event: &Event) {
    with_capture(gvl, |capture| capture.feed.event(event));
    with_tracer(gvl, |tracer| tracer.announce(event));
}

impl Mode {
    /// False if the coordinator has stopped listening.
    pub fn poll(&mut self, at: Safepoint) -> bool {
        match self {
            Self::Sampling(capture) => !capture.feed.pipeline.is_jammed.load(Relaxed),
            Self::Tracing(tracer) => tracer.with(at.gvl(), Tracer::catch_up) != Some(false),
            Self::WarmingUp(waiting) => {
                if let Some(tracer) = waiting.take_if(|_| ENGINE.shared.status() == Status::Recording) {
                    *self = Self::Tracing(tracer.listen(at));
                }
                true
            }
        }
    }

    pub fn capture(&mut self) -> Option<&mut Capture> {
        if let Self::Sampling(capture) = self { Some(capture) } else { None }
    }

    fn with_tracer(&mut self, gvl: Gvl, work: impl FnOnce(&mut Tracer)) {
        match self {
            Self::Tracing(tracer) => drop(tracer.with(gvl, work)),
            Self::WarmingUp(Some(tracer)) => work(tracer),
            Self::WarmingUp(None) | Self::Sampling(_) => {}
        }
    }

    pub fn finish(mut self, at: Safepoint) {
        self.with_tracer(at.gvl(), |tracer| tracer.end(at.gvl()));
        if let Self::Sampling(capture) = self { capture.finish(at) } else { self.discard(at) }
    }

    /// Posts nothing more, as a forked child must not: the mailbox is still its parent's.
    pub fn discard(self, at: Safepoint) {
        let tracer = match self {
            Self::Sampling(capture) => return capture.release(at),
            Self::Tracing(tracer) => tracer.remove(at),
            Self::WarmingUp(tracer) => tracer.map(|tracer| *tracer),
        };
        tracer.into_iter().for_each(|tracer| _ = tracer.close(at.gvl()));
    }
}
