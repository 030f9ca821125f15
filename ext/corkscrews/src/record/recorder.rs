//! What fills an attached process's mailbox: a sampler or a tracer.

use std::io;
use std::sync::Arc;

use corkscrews_core::model::Kind;
use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::wire::event::Event;

use super::outbox::{self, Outbox, WORDS_FOR_CALLS, WORDS_FOR_SAMPLES};
use super::sampler::Sampler;
use super::tracer::Tracer;
use super::{ENGINE, threads};
use crate::os::{self, Segment};
use crate::vm::{GcFigures, Gvl, Listener, Safepoint, Thread};

/// All that a process needs to attach, and so a forked child in its turn.
pub struct Ticket {
    pub invitation: AttachRequest,
    pub ruby: String,
    pub figures: Arc<GcFigures>,
}

pub enum Recorder {
    Sampling(Box<Sampler>),
    /// A tracer that waits for the warm-up to end. Its hook would slow the program down already.
    WarmingUp(Option<Box<Tracer>>),
    Tracing(Listener<Tracer>),
}

impl Recorder {
    pub fn start(at: Safepoint, ticket: &Ticket, others: &[Thread]) -> io::Result<(Segment, Self)> {
        let AttachRequest { settings, origin, .. } = &ticket.invitation;
        let hello = || Event::Process { pid: std::process::id(), ruby: &ticket.ruby, at: os::now() - origin };
        if settings.kind == Kind::Trace {
            let (segment, sender) = outbox::offer(WORDS_FOR_CALLS)?;
            let mut tracer =
                Tracer::new(at, sender, |_| outbox::await_coordinator(), &settings.trace, settings.scope.clone());
            tracer.announce(&hello());
            let mut recorder = Self::WarmingUp(Some(Box::new(tracer)));
            recorder.tend(at);
            return Ok((segment, recorder));
        }
        threads::begin_epoch(at, settings, others).map_err(|error| io::Error::other(error.to_string()))?;
        let (segment, sender) = outbox::offer(WORDS_FOR_SAMPLES)?;
        let mut outbox = Outbox::new(sender);
        outbox.send(&hello());
        Ok((segment, Self::Sampling(Box::new(Sampler::new(at, outbox, ticket, others)))))
    }

    /// False if the coordinator has stopped listening.
    pub fn tend(&mut self, at: Safepoint) -> bool {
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

    pub fn with_tracer(&mut self, gvl: Gvl, work: impl FnOnce(&mut Tracer)) {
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
        match self {
            Self::Sampling(sampler) => drop(sampler.release(at)),
            tracing => tracing.into_tracer(at).into_iter().for_each(|tracer| tracer.close(at.gvl())),
        }
    }

    fn into_tracer(self, at: Safepoint) -> Option<Tracer> {
        match self {
            Self::Tracing(tracer) => tracer.remove(at),
            Self::WarmingUp(tracer) => tracer.map(|tracer| *tracer),
            Self::Sampling(_) => None,
        }
    }
}
