//! What an attached process holds, and how hooks borrow it. Only `lifecycle` makes or ends one.

use corkscrews_core::runtime::shared::Status;
use corkscrews_core::wire::event::Event;

use super::context::Enrolment;
use super::globals::{ENGINE, PROCESS};
use super::phase::Phase;
use super::sampler::Sampler;
use super::tracer::Tracer;
use crate::os::Worker;
use crate::vm::{EndedThreads, Gvl, GvlCell, Listener, Safepoint};

pub(super) static ATTACHMENT: GvlCell<Option<Attachment>> = GvlCell::new(None);

pub(super) struct Attachment {
    pub enrolment: Enrolment,
    pub recorder: Recorder,
    pub monitor: Worker,
    pub ended_threads: EndedThreads,
}

/// What fills the process's mailbox.
pub(super) enum Recorder {
    Sampling(Box<Sampler>),
    /// A tracer that waits for the warm-up to end. Its hook would slow the program down already.
    WarmingUp(Option<Box<Tracer>>),
    Tracing(Listener<Tracer>),
}

/// Until it has attached in its turn, a child must not touch its parent's mailbox.
pub(super) fn with_attachment<R>(gvl: Gvl, work: impl FnOnce(&mut Attachment) -> R) -> Option<R> {
    ATTACHMENT.with(gvl, |it| it.as_mut().filter(|_| PROCESS.phase.get() != Phase::Forked).map(work)).flatten()
}

pub fn with_sampler<R>(gvl: Gvl, work: impl FnOnce(&mut Sampler) -> R) -> Option<R> {
    with_attachment(gvl, |attachment| attachment.recorder.sampler().map(work)).flatten()
}

pub fn with_tracer(gvl: Gvl, work: impl FnOnce(&mut Tracer)) {
    with_attachment(gvl, |attachment| attachment.recorder.with_tracer(gvl, work));
}

/// In any mode.
pub(super) fn announce(gvl: Gvl, event: &Event) {
    with_sampler(gvl, |sampler| sampler.outbox.send(event));
    with_tracer(gvl, |tracer| tracer.announce(event));
}

impl Recorder {
    /// False if the coordinator has stopped listening.
    pub fn poll(&mut self, at: Safepoint) -> bool {
        match self {
            Self::Sampling(sampler) => !sampler.outbox.is_jammed(),
            Self::Tracing(tracer) => tracer.with(at.gvl(), |tracer| tracer.has_given_up()) != Some(true),
            Self::WarmingUp(waiting) => {
                if let Some(tracer) = waiting.take_if(|_| ENGINE.shared.status() == Status::Recording) {
                    *self = Self::Tracing(tracer.listen(at));
                }
                true
            }
        }
    }

    pub fn sampler(&mut self) -> Option<&mut Sampler> {
        if let Self::Sampling(sampler) = self { Some(sampler) } else { None }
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
        if let Self::Sampling(sampler) = self { sampler.finish(at) } else { self.discard(at) }
    }

    /// Posts nothing more, as a forked child must not: the mailbox is still its parent's.
    pub fn discard(self, at: Safepoint) {
        let tracer = match self {
            Self::Sampling(sampler) => return drop(sampler.release(at)),
            Self::Tracing(tracer) => tracer.remove(at),
            Self::WarmingUp(tracer) => tracer.map(|tracer| *tracer),
        };
        tracer.into_iter().for_each(|tracer| tracer.close(at.gvl()));
    }
}
