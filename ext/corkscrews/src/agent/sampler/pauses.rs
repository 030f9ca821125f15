//! `Corkscrews.pause` and `resume`.

use corkscrews_core::model::Kind;

use super::Sampler;
use crate::os;
use crate::vm::{Safepoint, Thread};

#[derive(Clone, Default)]
pub struct Pauses {
    until_resumed: bool,
    /// The thread of each open block.
    blocks: Vec<u64>,
}

impl Pauses {
    pub fn is_paused(&self) -> bool {
        self.until_resumed || !self.blocks.is_empty()
    }

    /// The other threads' blocks would never end in a child.
    pub fn after_fork(&self, survivor: Thread) -> Self {
        Self { blocks: self.blocks.iter().copied().filter(|it| *it == survivor.address()).collect(), ..self.clone() }
    }
}

impl Sampler {
    /// Pausing a causal run would pull its baselines away from its experiments, so there it does nothing.
    pub fn set_paused(&mut self, at: Safepoint, is_paused: bool, is_block: bool) {
        let (mut pauses, thread) = (self.pauses.clone(), Thread::current(&at.gvl()).address());
        match (is_paused, is_block) {
            (true, true) => pauses.blocks.push(thread),
            (true, false) => pauses.until_resumed = true,
            (false, true) => drop(pauses.blocks.iter().position(|it| *it == thread).map(|it| pauses.blocks.remove(it))),
            (false, false) => pauses = Pauses::default(),
        }
        if self.kind == Kind::Causal {
            return;
        }
        if pauses.is_paused() != self.pauses.is_paused() {
            self.catch_up(at);
            self.counts_from = os::now();
        }
        self.pauses = pauses;
    }
}
