//! Which pipe or socket a thread waits on.

use corkscrews_core::model::schedule::Channel;
use corkscrews_core::{MILLISECOND, Nanos};

use crate::os;
use crate::vm::Receiver;

/// Objects and descriptors are both used again, so an answer is kept only briefly.
const KEPT: Nanos = 20 * MILLISECOND;

#[derive(Clone, Copy, Default)]
struct Answer {
    object: u64,
    until: Nanos,
    channel: Option<Channel>,
}

pub struct Channels([Answer; 64]);

impl Default for Channels {
    fn default() -> Self {
        Self([Answer::default(); 64])
    }
}

impl Channels {
    pub fn of(&mut self, receiver: Receiver, now: Nanos) -> Option<Channel> {
        match receiver {
            Receiver::Io { object, descriptor: descriptor @ 0.. } => {
                let answer = &mut self.0[descriptor as usize % 64];
                if answer.object != object || answer.until < now {
                    *answer = Answer { object, until: now + KEPT, channel: os::channel_of(descriptor) };
                }
                answer.channel
            }
            Receiver::IoClass => Some(Channel::Several),
            Receiver::ProcessModule => Some(Channel::Child),
            _ => None,
        }
    }
}
