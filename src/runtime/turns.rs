//! The turn with the GVL that a thread is in. CRuby's scheduler orders a thread's events, so the
//! fields are atomic only because those come from different native threads.

use crate::model::schedule::Cause;
use crate::{Nanos, Tally};

/// Between fibers, the time is the scheduler's.
const NO_ACTOR: i64 = -1;
/// Any other cause is how long ago a peer gave it.
const OUTSIDE: i64 = -1;
const OTHER_PROCESS: i64 = -2;

#[derive(Default)]
pub struct OpenTurn {
    actor: Tally,
    ready: Tally,
    cause: Tally,
    /// 0 without the GVL.
    began: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedTurn {
    pub actor: u32,
    pub ready: Nanos,
    pub cause: Cause,
    pub began: Nanos,
    pub ended: Nanos,
}

impl OpenTurn {
    /// A new thread is taken to be the work of whoever ran last.
    pub fn start(&self, actor: u32, now: Nanos) {
        self.ready(now, Cause::Peer { ago: 1 });
        self.enter_actor(actor, now);
    }

    pub fn ready(&self, now: Nanos, cause: Cause) {
        self.ready.set(now);
        self.cause.set(match cause {
            Cause::Outside => OUTSIDE,
            Cause::OtherProcess => OTHER_PROCESS,
            Cause::Peer { ago } => ago,
        });
    }

    pub fn begin(&self, now: Nanos) {
        self.began.set(now);
    }

    pub fn enter_actor(&self, actor: u32, now: Nanos) {
        self.actor.set(actor.into());
        self.begin(now);
    }

    pub fn leave_actor(&self) {
        self.actor.set(NO_ACTOR);
    }

    /// Ends a turn that has lasted `least`, and goes on in another with no wait between. A thread
    /// that never waits would otherwise have no schedule.
    pub fn split(&self, now: Nanos, least: Nanos) -> Option<EndedTurn> {
        let ended =
            (self.actor.get() != NO_ACTOR && now - self.began.get() >= least).then(|| self.end(now, || None))??;
        self.ready(now, Cause::Outside);
        self.begin(now);
        Some(ended)
    }

    /// The thread or fiber that is running.
    pub fn actor(&self, new_actor: impl FnOnce() -> u32) -> u32 {
        self.claim_actor(self.began.get(), || Some(new_actor()));
        self.actor.get() as u32
    }

    pub fn ready_at(&self) -> Nanos {
        self.ready.get()
    }

    fn claim_actor(&self, began: Nanos, new_actor: impl FnOnce() -> Option<u32>) -> Option<()> {
        if self.actor.get() == NO_ACTOR {
            self.actor.set(new_actor()?.into());
            self.ready(began, Cause::Peer { ago: 1 });
        }
        Some(())
    }

    /// `new_actor` numbers a fiber that is seen for the first time, if one can have been running.
    pub fn end(&self, now: Nanos, new_actor: impl FnOnce() -> Option<u32>) -> Option<EndedTurn> {
        let began = Some(self.began.take()).filter(|began| (1..=now).contains(began))?;
        self.claim_actor(began, new_actor)?;
        let cause = match self.cause.get() {
            OUTSIDE => Cause::Outside,
            OTHER_PROCESS => Cause::OtherProcess,
            ago => Cause::Peer { ago },
        };
        Some(EndedTurn { actor: self.actor.get() as u32, ready: self.ready.get().min(began), cause, began, ended: now })
    }
}
