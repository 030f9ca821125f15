//! Follows the events of one process, translating its numbers into the model's ids.

use super::event::Event;
use crate::profile::{FrameId, Node, Sample, StackId, Stacks};
use crate::{Error, Nanos, Result};

/// About thirteen days. Bounding what a file may claim keeps sums from overflowing.
pub const LONGEST_TIME: Nanos = 1 << 50;

pub enum Item<'a> {
    Sample(Sample),
    Warning(&'a str),
}

#[derive(Default)]
pub struct Stream {
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
}

impl Stream {
    /// Definitions go into `stacks`. Anything else is the caller's to use.
    pub fn follow<'a>(
        &mut self,
        event: Event<'a>,
        stacks: &mut Stacks,
    ) -> Result<Option<Item<'a>>> {
        match event {
            Event::Process { .. } => {}
            Event::Warning(text) => return Ok(Some(Item::Warning(text))),
            Event::Frame(frame) => self.frames.push(stacks.intern_frame(frame)),
            Event::Stack { parent, frame, line } => {
                let node = Node { parent: self.stack(parent)?, frame: self.frame(frame)?, line };
                self.stacks.push(stacks.intern(node));
            }
            Event::Sample { stack, state, at, weight, .. } => {
                let (stack, at, weight) = (self.stack(stack)?, time(at)?, time(weight)?);
                return Ok(Some(Item::Sample(Sample { stack, state, at, weight })));
            }
        }
        Ok(None)
    }

    fn frame(&self, number: u32) -> Result<FrameId> {
        let frame = self.frames.get(number as usize).copied();
        frame.ok_or_else(|| Error::damaged("an event names an unknown frame"))
    }

    fn stack(&self, number: u32) -> Result<StackId> {
        let Some(index) = number.checked_sub(1) else { return Ok(StackId::EMPTY) };
        let stack = self.stacks.get(index as usize).copied();
        stack.ok_or_else(|| Error::damaged("an event names an unknown stack"))
    }
}

pub fn time(value: Nanos) -> Result<Nanos> {
    let sound = (0..=LONGEST_TIME).contains(&value);
    sound.then_some(value).ok_or_else(|| Error::damaged("a time is out of range"))
}
