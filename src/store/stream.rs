//! Follows the events of one process, translating its numbers into the model's ids.

use super::event::Event;
use crate::profile::{FrameId, Node, Sample, StackId, Stacks};
use crate::{Error, Nanos, Result};

/// About thirteen days. Bounding what a file may claim keeps sums from overflowing.
pub const LONGEST_TIME: Nanos = 1 << 50;

pub enum Item<'a> {
    /// Its thread and tags are still the process's own numbers.
    Sample(Sample),
    Frame(FrameId),
    Stack,
    Other(Event<'a>),
}

#[derive(Default)]
pub struct Stream {
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
}

impl Stream {
    /// Definitions go into `stacks`. Anything else is the caller's to use.
    #[inline]
    pub fn follow<'a>(&mut self, event: Event<'a>, stacks: &mut Stacks) -> Result<Item<'a>> {
        Ok(match event {
            Event::Frame(frame) => {
                let frame = stacks.intern_frame(frame);
                self.frames.push(frame);
                Item::Frame(frame)
            }
            Event::Stack { parent, frame, line } => {
                let node = Node { parent: self.stack(parent)?, frame: self.frame(frame)?, line };
                self.stacks.push(stacks.intern(node));
                Item::Stack
            }
            Event::Sample { thread, stack, tags, state, at, weight, cpu, waits } => {
                let (stack, at, weight, cpu) = (self.stack(stack)?, time(at)?, time(weight)?, time(cpu)?);
                Item::Sample(Sample { stack, state, thread, tags, at, weight, cpu, count: waits.into() })
            }
            other => Item::Other(other),
        })
    }

    #[inline]
    pub fn frame(&self, number: u32) -> Result<FrameId> {
        let frame = self.frames.get(number as usize).copied();
        frame.ok_or_else(|| Error::damaged("an event names an unknown frame"))
    }

    pub fn stack(&self, number: u32) -> Result<StackId> {
        let Some(index) = number.checked_sub(1) else { return Ok(StackId::EMPTY) };
        let stack = self.stacks.get(index as usize).copied();
        stack.ok_or_else(|| Error::damaged("an event names an unknown stack"))
    }
}

#[inline]
pub fn time(value: Nanos) -> Result<Nanos> {
    let sound = (0..=LONGEST_TIME).contains(&value);
    sound.then_some(value).ok_or_else(|| Error::damaged("a time is out of range"))
}
