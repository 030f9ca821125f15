//! A process's end of its mailbox.

use std::io;

use corkscrews_core::session::mailbox::Mailbox;
use corkscrews_core::store::event::{Event, EventBuffer};

use super::rendezvous::{MAILBOX_BYTES, Rendezvous};
use crate::os::Mapping;

/// With this much unsent, the coordinator has stopped listening.
const LONGEST_BACKLOG: usize = 16 << 20;

pub struct Outbox {
    mapping: Mapping,
    pub events: EventBuffer,
}

impl Outbox {
    pub fn open(rendezvous: &Rendezvous, number: u32, ruby: &str) -> io::Result<Self> {
        let mapping = Mapping::create(&rendezvous.mailbox(number), MAILBOX_BYTES)?;
        let mut outbox = Self { mapping, events: EventBuffer::default() };
        outbox.events.push(&Event::Process { pid: std::process::id(), ruby });
        outbox.post();
        Ok(outbox)
    }

    /// Never waits. What does not fit now goes with the next call.
    pub fn post(&mut self) {
        let posted = self.mailbox().post(self.events.bytes());
        self.events.discard(posted);
    }

    pub fn warn(&mut self, text: &str) {
        self.events.push(&Event::Warning(text));
        self.post();
    }

    pub fn is_jammed(&self) -> bool {
        self.events.bytes().len() > LONGEST_BACKLOG
    }

    pub fn close(mut self) {
        self.post();
        self.mailbox().close();
    }

    fn mailbox(&self) -> Mailbox<'_> {
        Mailbox::new(self.mapping.words())
    }
}
