//! Gathers what one mailbox delivers as the events of one chunk.

use super::mailbox::Consumer;
use crate::wire::event::{Event, EventBuffer};
use crate::wire::step::{self, Step, Ticks};

#[derive(Default)]
pub struct EventBatch {
    pub ticks: Ticks,
    events: EventBuffer,
    steps: Vec<u8>,
}

impl EventBatch {
    /// Hands over the events so far, and forgets them.
    pub fn open<T>(&mut self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.wrap_steps();
        let result = read(self.events.bytes());
        self.events.discard(self.events.bytes().len());
        result
    }

    fn wrap_steps(&mut self) {
        if !self.steps.is_empty() {
            self.events.push(&Event::Steps(&self.steps));
            self.steps.clear();
        }
    }
}

impl Consumer for EventBatch {
    fn message(&mut self, bytes: &[u8]) {
        self.wrap_steps();
        self.events.append(bytes);
    }

    fn step(&mut self, ticks: u64, step: Step) {
        step::pack(self.ticks.convert(ticks), step, &mut self.steps);
    }

    #[inline]
    fn call_or_return(&mut self, ticks: u64, callee: u32) {
        step::pack_call_or_return(self.ticks.convert(ticks), callee, &mut self.steps);
    }
}
