//! The coordinator's ends of the mailboxes of all attached processes.

use std::path::PathBuf;

use corkscrews_core::coordinator::session::Coordinator;
use corkscrews_core::model::settings::SegmentName;
use corkscrews_core::runtime::shared::SharedState;
use corkscrews_core::wire::batch::EventBatch;
use corkscrews_core::wire::mailbox::{self, Receiver};
use corkscrews_core::{Nanos, Result, SECOND};

use crate::os::{self, Mapping, Segment, SharedMapping, Ticker};

struct Inbox {
    process: u32,
    segment: SegmentName,
    receiver: Receiver<SharedMapping>,
    batch: EventBatch,
}

pub struct Inboxes {
    ticker: Option<Ticker>,
    folders: Vec<PathBuf>,
    /// The command has ended, so it matters whether a living process still has its mailbox.
    pub looks_closely: bool,
    admitted: u32,
    open: Vec<Inbox>,
    next_roll_call: Nanos,
}

impl Inboxes {
    /// `ticker` is the clock of a trace.
    pub fn new(ticker: Option<Ticker>, folders: Vec<PathBuf>) -> Self {
        Self { ticker, folders, looks_closely: false, admitted: 0, open: Vec::new(), next_roll_call: 0 }
    }

    pub fn collect(&mut self, shared: &SharedState, coordinator: &mut Coordinator) -> Result<()> {
        for error in self.admit(shared) {
            coordinator.warn(format!("A process could not be recorded: its memory could not be shared ({error})."));
        }
        let is_roll_call = os::now() >= self.next_roll_call;
        if is_roll_call {
            self.next_roll_call = os::now() + SECOND / 20;
        }
        let rate = self.ticker.map_or(1.0, Ticker::nanoseconds_per_tick);
        for index in (0..self.open.len()).rev() {
            let pid = self.open[index].receiver.sender_pid();
            let has_called_exec = self.open[index + 1..].iter().any(|later| later.receiver.sender_pid() == pid);
            let Inbox { process, segment, receiver, batch } = &mut self.open[index];
            // Asked before collecting, so that a last message is not missed.
            let has_left =
                || !os::is_alive(pid) || (self.looks_closely && Segment::is_mapped_by(segment, pid) == Some(false));
            let is_gone = receiver.is_closed() || has_called_exec || (is_roll_call && has_left());
            let posted = receiver.posted();
            batch.ticks.set_rate(rate);
            while receiver.collect(posted, batch) {
                batch.open(|events| if events.is_empty() { Ok(()) } else { coordinator.receive(*process, events) })?;
            }
            if is_gone {
                receiver.close();
                coordinator.forget(self.open.remove(index).process);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self, shared: &SharedState) -> bool {
        self.open.is_empty() && !shared.has_mailboxes()
    }

    pub fn processes(&self) -> Vec<u32> {
        self.open.iter().map(|inbox| inbox.process).collect()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.open.iter().map(|inbox| inbox.receiver.sender_pid()).collect()
    }

    pub fn close(&mut self, shared: &SharedState) {
        self.admit(shared);
        self.open.drain(..).for_each(|inbox| inbox.receiver.close());
    }

    /// Returns why any could not be admitted.
    fn admit(&mut self, shared: &SharedState) -> Vec<std::io::Error> {
        let admit = |id: u64| {
            let segment = Segment::named(id, &self.folders);
            let mapping = Segment::map(&segment);
            Segment::remove(&segment);
            let is_mailbox = |it: &Mapping| mailbox::fits(size_of_val(it.as_ref()));
            let mapping = Some(mapping?).filter(is_mailbox).ok_or(std::io::ErrorKind::InvalidData)?;
            let receiver = Receiver::new(SharedMapping::from(mapping));
            self.open.push(Inbox { process: self.admitted, segment, receiver, batch: EventBatch::default() });
            self.admitted += 1;
            Ok(())
        };
        shared.take_mailboxes().map(admit).filter_map(std::io::Result::err).collect()
    }
}
