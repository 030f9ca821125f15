//! A process's end of its mailbox.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::settings::{AttachRequest, SegmentName};
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::wire::event::EventBuffer;
use corkscrews_core::wire::mailbox::{self, Sender};
use corkscrews_core::{MILLISECOND, Nanos};

use super::globals::ENGINE;
use crate::os::{self, Segment, SharedMapping, system};

pub const WORDS_FOR_SAMPLES: usize = 1 << 17;
/// What stays on sends little, and keeps its pages for good.
pub const WORDS_FOR_PERIODS: usize = 1 << 15;
pub const WORDS_FOR_CALLS: usize = 1 << 19;
/// The longest that the program waits for a coordinator that takes nothing.
const PATIENCE: Nanos = 500 * MILLISECOND;

/// Makes a mailbox, and offers it to the coordinator. It outlives this process.
pub fn offer(words: usize, request: &AttachRequest) -> io::Result<(Sender<SharedMapping>, SegmentName)> {
    let (shared, (segment, mapping)) = (ENGINE.shared, Segment::create(mailbox::bytes_for(words), &request.folders)?);
    let (sender, coordinator) = (Sender::new(SharedMapping::from(mapping)), shared.user.load(Relaxed));
    sender.sign(std::process::id());
    let is_given = [0, os::user()].contains(&coordinator) || segment.give_to(coordinator).is_ok();
    if !is_given || !shared.offer_mailbox(segment.id()) {
        Segment::remove(&segment.name);
        let reason = if is_given { "too many processes are starting at once" } else { "it is another user's" };
        return Err(io::Error::other(reason));
    }
    shared.ring_bell();
    system().wake_bell(&shared.bell);
    // Until the coordinator has it too, System V memory would go with this process. A coordinator that would go with
    // it has to remove the memory's name first, and give the recording its own.
    let must_wait = matches!(segment.name, SegmentName::SystemV(_)) || request.coordinator_pid == std::process::id();
    let deadline = os::now() + PATIENCE;
    while must_wait && !sender.is_opened() && shared.status() != Status::Ended && os::now() < deadline {
        os::nap();
    }
    Ok((sender, segment.name))
}

/// Removes what a coordinator that is gone can no longer remove itself.
pub fn clean_up(mailbox: &SegmentName, request: &AttachRequest) {
    if !os::is_alive(request.coordinator_pid) {
        [mailbox, &request.shared].into_iter().for_each(Segment::remove);
    } else if ENGINE.shared.status() == Status::Ended {
        Segment::remove(mailbox);
    }
}

pub struct Outbox(pub Sender<SharedMapping>);

impl Outbox {
    /// Never waits. What does not fit now stays in `events`. True if any of it did.
    pub fn post(&mut self, events: &mut EventBuffer) -> bool {
        let posted = self.0.post(events.bytes());
        events.discard(posted);
        posted > 0
    }

    pub fn close(mut self, events: &mut EventBuffer) {
        let mut deadline = os::now() + PATIENCE;
        while !events.bytes().is_empty() && !self.0.is_closed() && os::now() < deadline {
            if self.post(events) { deadline = os::now() + PATIENCE } else { os::nap() }
        }
        self.0.close();
    }
}
