//! The coordinator's ends of the mailboxes of all attached processes.

use std::io::Write;

use corkscrews_core::causal::board::Board;
use corkscrews_core::session::coordinator::Coordinator;
use corkscrews_core::session::mailbox::Mailbox;
use corkscrews_core::{Nanos, Result, SECOND};

use crate::os::{self, Mapping};
use crate::record::rendezvous::{MAILBOX_BYTES, Rendezvous};

/// A process that enrols and then makes no mailbox for this long has died in between.
const PATIENCE: Nanos = 10 * SECOND;

struct Inbox {
    process: u32,
    enrolled_at: Nanos,
    mapping: Option<Mapping>,
    /// Ends with the start of a message that is still arriving.
    bytes: Vec<u8>,
}

pub struct Inboxes {
    rendezvous: Rendezvous,
    enrolled: u32,
    open: Vec<Inbox>,
    next_roll_call: Nanos,
}

impl Inboxes {
    pub fn new(rendezvous: Rendezvous) -> Self {
        Self { rendezvous, enrolled: 0, open: Vec::new(), next_roll_call: 0 }
    }

    pub fn collect(
        &mut self,
        board: &Board,
        coordinator: &mut Coordinator<impl Write>,
    ) -> Result<()> {
        let (now, enrolled) = (os::now(), board.enrolled());
        let newcomer =
            |process| Inbox { process, enrolled_at: now, mapping: None, bytes: Vec::new() };
        self.open.extend((self.enrolled..enrolled).map(newcomer));
        self.enrolled = enrolled;
        let is_roll_call = now >= self.next_roll_call;
        if is_roll_call {
            self.next_roll_call = now + SECOND / 10;
        }
        let mut outcome = Ok(());
        self.open.retain_mut(|inbox| {
            let path = self.rendezvous.mailbox(inbox.process);
            if inbox.mapping.is_none() {
                inbox.mapping = Mapping::open(&path, MAILBOX_BYTES).ok();
            }
            let Some(mapping) = &inbox.mapping else { return now - inbox.enrolled_at < PATIENCE };
            let mailbox = Mailbox::new(mapping.words());
            // Asked before collecting, so that a last message is not missed.
            let is_gone = mailbox.is_closed() || (is_roll_call && Mapping::is_abandoned(&path));
            let complete = mailbox.collect(&mut inbox.bytes);
            if complete > 0 && outcome.is_ok() {
                outcome = coordinator.receive(inbox.process, &inbox.bytes[..complete]);
                inbox.bytes.drain(..complete);
            }
            if is_gone {
                coordinator.forget(inbox.process);
                let _ = std::fs::remove_file(path);
            }
            !is_gone
        });
        outcome
    }

    pub fn is_empty(&self, board: &Board) -> bool {
        self.open.is_empty() && self.enrolled == board.enrolled()
    }

    /// No process can attach after this.
    pub fn close(&mut self) {
        self.open.clear();
        self.rendezvous.remove();
    }
}
