//! The part of the engine's state that the coordinator and every profiled process share.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;

use super::channels::Channels;
use super::points::Points;
use super::treatment::{CurrentExperiment, Treatment};
use super::watch_list::WatchList;
use crate::{Nanos, SECOND, Tally};

/// Processes drop the experiment when the coordinator has been silent for this long.
const LEASE: Nanos = SECOND;
const TIME_TO_ATTACH: Nanos = SECOND / 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    WarmingUp = 0,
    Recording = 1,
    Ended = 2,
}

/// Made only of atomic integers, and valid when zeroed, so it can live in a shared mapping.
#[derive(Default)]
#[repr(C)]
pub struct SharedState {
    pub experiment: CurrentExperiment,
    delay: CachePadded<AtomicI64>,
    status: AtomicU64,
    origin: AtomicI64,
    heartbeat: AtomicI64,
    offers: [[AtomicU64; 16]; 16],
    last_fork: AtomicI64,
    ports: [AtomicU32; 16],
    /// Not 0 while a load waits for the program to listen, and processes should say where they do.
    pub wants_ports: Tally,
    /// Changes when the coordinator should look at once. It sleeps on this word.
    pub bell: AtomicU32,
    /// The coordinator's user, to whom each process gives its mailbox.
    pub user: AtomicU32,
    /// The time with the GVL inside requests and jobs: a steadier measure of progress than their count.
    pub work: Tally,
    /// The objects made inside them, which a real change of speed leaves in proportion too.
    pub objects: Tally,
    /// When the program first made progress in this run, or 0.
    pub first_progress: Tally,
    /// When the last warm-up ended.
    pub warm_since: Tally,
    pub channels: Channels,
    pub points: Points,
    pub watch_list: WatchList,
}

impl SharedState {
    /// G, the global delay: virtual time is real time less this.
    pub fn delay(&self) -> Nanos {
        self.delay.load(Relaxed)
    }

    /// Taking a maximum is what makes overlapping visits to the target count once.
    pub fn raise_delay_to(&self, delay: Nanos) -> Nanos {
        self.delay.fetch_max(delay, Relaxed).max(delay)
    }

    pub fn add_delay(&self, delay: Nanos) {
        self.delay.fetch_add(delay, Relaxed);
    }

    pub fn begin(&self, treatment: Treatment) {
        self.experiment.begin(treatment, self.delay());
    }

    /// Carries the running totals over from `other`, so that they never step back.
    pub fn continue_from(&self, other: &Self) {
        self.delay.store(other.delay(), Relaxed);
        self.experiment.continue_from(&other.experiment, other.delay());
    }

    pub fn status(&self) -> Status {
        match self.status.load(Acquire) {
            0 => Status::WarmingUp,
            1 => Status::Recording,
            _ => Status::Ended,
        }
    }

    pub fn advance_to(&self, status: Status) {
        self.status.fetch_max(status as u64, Release);
    }

    pub fn warm_up_again(&self) {
        let _ = self.status.compare_exchange(Status::Recording as u64, Status::WarmingUp as u64, Release, Relaxed);
    }

    /// The system then has to wake the coordinator.
    pub fn ring_bell(&self) {
        self.bell.fetch_add(1, Release);
    }

    pub fn beat(&self, now: Nanos) {
        self.heartbeat.store(now, Relaxed);
    }

    pub fn coordinator_is_silent(&self, now: Nanos) -> bool {
        now - self.heartbeat.load(Relaxed) > LEASE
    }

    /// Ids in shared memory are used again, so a process checks that this is the state it was sent to.
    pub fn was_made_at(&self, origin: Nanos) -> bool {
        self.origin.load(Relaxed) == origin
    }

    pub fn set_origin(&self, origin: Nanos) {
        self.origin.store(origin, Relaxed);
    }

    /// Offers the coordinator a mailbox, by the id of its memory. False if too many are waiting.
    pub fn offer_mailbox(&self, id: u64) -> bool {
        self.offers.iter().flatten().any(|offer| offer.compare_exchange(0, id + 1, Release, Relaxed).is_ok())
    }

    pub fn take_mailboxes(&self) -> impl Iterator<Item = u64> {
        let offered = self.offers.iter().flatten().filter(|offer| offer.load(Relaxed) != 0);
        offered.filter_map(|offer| offer.swap(0, Acquire).checked_sub(1))
    }

    /// A Unix socket has port 0.
    pub fn note_listening(&self, port: u16) {
        let word = u32::from(port) + 1;
        self.ports
            .iter()
            .any(|it| it.compare_exchange(0, word, Relaxed, Relaxed).map_or_else(|old| old == word, |_| true));
    }

    pub fn take_ports(&self) -> Vec<u16> {
        self.ports.iter().filter_map(|it| it.swap(0, Relaxed).checked_sub(1)).map(|port| port as u16).collect()
    }

    pub fn has_mailboxes(&self) -> bool {
        self.offers.iter().flatten().any(|offer| offer.load(Relaxed) != 0)
    }

    pub fn expect_child(&self, now: Nanos) {
        self.last_fork.store(now, Relaxed);
    }

    pub fn is_expecting_child(&self, now: Nanos) -> bool {
        now - self.last_fork.load(Relaxed) < TIME_TO_ATTACH
    }
}
