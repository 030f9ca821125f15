//! Follows the events of one process, translating its numbers into the model's ids.

use super::event::Event;
use crate::model::DEEPEST_STACK;
use crate::model::{FrameId, Node, Sample, StackId, Stacks};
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
pub struct Decoder {
    frames: Vec<FrameId>,
    /// Each with its depth.
    stacks: Vec<(StackId, u32)>,
}

impl Decoder {
    /// Definitions go into `stacks`. Anything else is the caller's to use.
    #[inline]
    pub fn follow<'a>(&mut self, event: Event<'a>, stacks: &mut Stacks) -> Result<Item<'a>> {
        Ok(match event {
            Event::Frame(frame) => {
                let frame = stacks.intern_frame(frame);
                self.frames.push(frame);
                Item::Frame(frame)
            }
            Event::Stack { parent, frame, line } => self.descend(parent, &[(frame, line)], stacks)?,
            Event::Stacks { parent, frames } => self.descend(parent, &frames, stacks)?,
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
        self.stack_and_depth(number).map(|(stack, _)| stack)
    }

    fn descend<'a>(&mut self, parent: u32, frames: &[(u32, u32)], stacks: &mut Stacks) -> Result<Item<'a>> {
        let (mut parent, mut depth) = self.stack_and_depth(parent)?;
        for &(frame, line) in frames {
            // A few more frames mark the cut, sections and a query.
            if depth as usize > DEEPEST_STACK + 64 {
                return Err(Error::damaged("a stack is deeper than any that is recorded"));
            }
            (parent, depth) = (stacks.intern(Node { parent, frame: self.frame(frame)?, line }), depth + 1);
            self.stacks.push((parent, depth));
        }
        Ok(Item::Stack)
    }

    fn stack_and_depth(&self, number: u32) -> Result<(StackId, u32)> {
        let Some(index) = number.checked_sub(1) else { return Ok((StackId::EMPTY, 0)) };
        let stack = self.stacks.get(index as usize).copied();
        stack.ok_or_else(|| Error::damaged("an event names an unknown stack"))
    }
}

#[inline]
pub fn time(value: Nanos) -> Result<Nanos> {
    let sound = (0..=LONGEST_TIME).contains(&value);
    sound.then_some(value).ok_or_else(|| Error::damaged("a time is out of range"))
}
