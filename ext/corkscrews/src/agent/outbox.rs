//! A process's end of its mailbox.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::SECOND;
use corkscrews_core::wire::event::{Event, EventBuffer};
use corkscrews_core::wire::mailbox::{self, Sender};

use super::globals::ENGINE;
use crate::os::{self, Segment, SharedMapping};

pub const WORDS_FOR_SAMPLES: usize = 1 << 17;
pub const WORDS_FOR_CALLS: usize = 1 << 19;
/// With this much unsent, the coordinator has stopped listening.
const LONGEST_BACKLOG: usize = 16 << 20;

/// Makes a mailbox, and waits until the coordinator has it: from then on it outlives this process.
pub fn offer(words: usize) -> io::Result<Sender<SharedMapping>> {
    let (shared, (segment, mapping)) = (ENGINE.shared, Segment::create(mailbox::bytes_for(words))?);
    let (sender, coordinator) = (Sender::new(SharedMapping::from(mapping)), shared.user.load(Relaxed));
    sender.sign(std::process::id());
    if coordinator != os::user() {
        segment.give_to(coordinator)?;
    }
    if !shared.offer_mailbox(segment.0) {
        return Err(io::Error::other("too many processes are starting at once"));
    }
    os::ring_bell(&shared.bell);
    let deadline = os::now() + SECOND;
    while !sender.is_opened() && os::now() < deadline && !shared.coordinator_is_silent(os::now()) && await_coordinator()
    {
    }
    Ok(sender)
}

pub struct Outbox {
    sender: Sender<SharedMapping>,
    pub events: EventBuffer,
}

impl Outbox {
    pub fn new(sender: Sender<SharedMapping>) -> Self {
        Self { sender, events: EventBuffer::default() }
    }

    /// Never waits. What does not fit now goes with the next call.
    pub fn post(&mut self) {
        let posted = self.sender.post(self.events.bytes());
        self.events.discard(posted);
    }

    pub fn send(&mut self, event: &Event) {
        self.events.push(event);
        self.post();
    }

    pub fn is_jammed(&self) -> bool {
        self.events.bytes().len() > LONGEST_BACKLOG
    }

    pub fn close(mut self) {
        self.post();
        while !self.events.bytes().is_empty() && !self.sender.is_closed() && await_coordinator() {
            self.post();
        }
        self.sender.close();
    }
}

/// Waits a little for room. False if the coordinator has stopped making any.
pub fn await_coordinator() -> bool {
    os::nap();
    !ENGINE.shared.coordinator_is_lost(os::now())
}
