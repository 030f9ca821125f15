//! `Corkscrews.pause` and `resume`.

use crate::vm::Thread;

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

    pub fn after(&self, thread: Thread, is_paused: bool, is_block: bool) -> Self {
        let (mut pauses, thread) = (self.clone(), thread.address());
        match (is_paused, is_block) {
            (true, true) => pauses.blocks.push(thread),
            (true, false) => pauses.until_resumed = true,
            (false, true) => drop(pauses.blocks.iter().position(|it| *it == thread).map(|it| pauses.blocks.remove(it))),
            (false, false) => pauses = Self::default(),
        }
        pauses
    }

    /// The other threads' blocks would never end in a child.
    pub fn after_fork(&self, survivor: Thread) -> Self {
        Self { blocks: self.blocks.iter().copied().filter(|it| *it == survivor.address()).collect(), ..self.clone() }
    }
}
