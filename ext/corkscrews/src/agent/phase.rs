//! The states of a process's recording, and every way from one to another. It is one atomic word,
//! because a fork handler and the monitor change it without the GVL.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Idle,
    /// Hooks are being installed.
    Attaching,
    Recording,
    /// A child that still holds its parent's attachment, which it must not use.
    Forked,
    /// The recording is over, and the next job detaches.
    Ending,
}

#[derive(Clone, Copy)]
pub enum Transition {
    Attach,
    Attached,
    Fork,
    End,
    Detached,
}

pub struct CurrentPhase(AtomicU8);

impl CurrentPhase {
    pub const fn new() -> Self {
        Self(AtomicU8::new(Phase::Idle as u8))
    }

    pub fn get(&self) -> Phase {
        phase_numbered(self.0.load(Acquire))
    }

    /// False if that cannot happen in the current phase.
    pub fn apply(&self, transition: Transition) -> bool {
        let next = |number| match (phase_numbered(number), transition) {
            (Phase::Idle | Phase::Forked, Transition::Attach) => Some(Phase::Attaching),
            (Phase::Attaching, Transition::Attached) => Some(Phase::Recording),
            (Phase::Recording | Phase::Forked | Phase::Ending, Transition::Fork) => Some(Phase::Forked),
            (Phase::Recording | Phase::Ending, Transition::End) => Some(Phase::Ending),
            (_, Transition::Detached) => Some(Phase::Idle),
            _ => None,
        };
        self.0.fetch_update(AcqRel, Acquire, |number| next(number).map(|phase| phase as u8)).is_ok()
    }
}

fn phase_numbered(number: u8) -> Phase {
    [Phase::Idle, Phase::Attaching, Phase::Recording, Phase::Forked, Phase::Ending][usize::from(number)]
}
