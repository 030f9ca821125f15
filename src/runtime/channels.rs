//! Wake-ups that pass through the kernel. Whoever uses one end of a pipe or a socket pair leaves
//! a stamp of what it has paid, and a thread that then wakes at the other end takes that over.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use crate::model::schedule::Channel;
use crate::{MILLISECOND, Nanos};

/// An older stamp did not cause the wake-up.
const FRESH: Nanos = 10 * MILLISECOND;
/// The same, when the thread waited on several channels and we cannot tell which.
const FRESH_AT_ANY: Nanos = MILLISECOND / 2;

/// One end of a channel. Both ends have the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub key: u64,
    pub side: u64,
}

impl End {
    /// `None` where the other end is no profiled thread's, as far as can be told.
    pub fn of(channel: Channel) -> Option<Self> {
        match channel {
            Channel::Socket { .. } => None,
            Channel::Pipe { inode, is_written } => Some(Self { key: inode | 1 << 63, side: is_written.into() }),
            Channel::Pair { maker, inode } => Some(Self { key: u64::from(maker) | 1 << 62, side: inode }),
            Channel::Several => Some(Self::ANY),
            Channel::Child => Some(Self::WAITING_PARENT),
        }
    }

    /// `IO.select`.
    pub const ANY: Self = Self { key: 1, side: 0 };
    pub const ANY_WRITER: Self = Self { key: 1, side: 1 };
    pub const WAITING_PARENT: Self = Self { key: 2, side: 0 };
    pub const EXITING_CHILD: Self = Self { key: 2, side: 1 };
}

/// Its fields can tear between two writers, at the cost of one misjudged wait.
#[derive(Default)]
#[repr(C)]
struct Stamp {
    key: AtomicU64,
    side: AtomicU64,
    at: AtomicI64,
    paid: AtomicI64,
    process: AtomicU64,
}

/// One use of an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub at: Nanos,
    /// What the user had paid by then.
    pub paid: Nanos,
    pub process: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct Channels([[Stamp; 2]; 31]);

impl Channels {
    pub fn stamp(&self, end: End, Use { at, paid, process }: Use) {
        let pair = self.pair(end.key);
        let own = pair.iter().find(|it| (it.key.load(Relaxed), it.side.load(Relaxed)) == (end.key, end.side));
        let stamp = own.unwrap_or(&pair[usize::from(pair[1].at.load(Relaxed) < pair[0].at.load(Relaxed))]);
        stamp.key.store(end.key, Relaxed);
        stamp.side.store(end.side, Relaxed);
        stamp.paid.store(paid, Relaxed);
        stamp.process.store(process.into(), Relaxed);
        stamp.at.store(at, Relaxed);
    }

    /// The use by which a profiled thread ended a wait that began at `since`.
    pub fn waker(&self, end: End, since: Nanos, now: Nanos) -> Option<Use> {
        let oldest = since.max(now - if end == End::ANY { FRESH_AT_ANY } else { FRESH });
        let is_peer = |it: &&Stamp| it.key.load(Relaxed) == end.key && it.side.load(Relaxed) != end.side;
        let latest = self.pair(end.key).iter().filter(is_peer).max_by_key(|it| it.at.load(Relaxed))?;
        let at = latest.at.load(Relaxed);
        (at > oldest).then(|| Use { at, paid: latest.paid.load(Relaxed), process: latest.process.load(Relaxed) as u32 })
    }

    fn pair(&self, key: u64) -> &[Stamp; 2] {
        &self.0[(key % self.0.len() as u64) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fresh_stamp_from_the_other_end_names_a_waker() {
        let (channels, reader, writer) = (Channels::default(), End { key: 77, side: 0 }, End { key: 77, side: 1 });
        let used = |at, paid| Use { at, paid, process: 1 };
        channels.stamp(reader, used(110, 5));
        assert_eq!(channels.waker(reader, 100, 120), None);
        channels.stamp(writer, used(130, 9));
        channels.stamp(reader, used(135, 5));
        assert_eq!(channels.waker(reader, 100, 140), Some(used(130, 9)));
        assert_eq!(channels.waker(reader, 131, 140), None);
        assert_eq!(channels.waker(reader, 100, 140 + FRESH), None);
        assert_eq!(channels.waker(End { key: 78, side: 0 }, 100, 140), None);
    }
}
