//! The methods that every process should watch for repeated calls. The coordinator only ever adds to it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

use crate::model::observations::Code;

/// How closely to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watching {
    Off = 0,
    /// A run that is being replayed whole, and must not notice.
    Lightly = 1,
    /// A second run, from its start.
    FromTheStart = 2,
    /// A stretch of a server's time that is kept out of the replay.
    Closely = 3,
    /// A server that someone is using by hand.
    Live = 4,
}

#[derive(Default)]
#[repr(C)]
pub struct WatchList {
    watching: AtomicU32,
    length: AtomicU32,
    bytes: [[[AtomicU8; 32]; 32]; 32],
}

impl WatchList {
    pub fn watching(&self) -> Watching {
        let all = [Watching::Off, Watching::Lightly, Watching::FromTheStart, Watching::Closely, Watching::Live];
        all[self.watching.load(Acquire) as usize % all.len()]
    }

    pub fn set(&self, watching: Watching) {
        self.watching.store(watching as u32, Release);
    }

    /// It changes whenever the list does.
    pub fn version(&self) -> (Watching, u32) {
        (self.watching(), self.length.load(Acquire))
    }

    /// One that has no room is left out.
    pub fn add(&self, code: &Code) {
        let (start, entry) = (self.length.load(Relaxed) as usize, postcard::to_stdvec(code).unwrap_or_default());
        if let Some(room) = self.bytes.as_flattened().as_flattened().get(start..start + entry.len()) {
            room.iter().zip(&entry).for_each(|(place, byte)| place.store(*byte, Relaxed));
            self.length.store((start + entry.len()) as u32, Release);
        }
    }

    pub fn read(&self) -> Vec<Code> {
        let used = self.bytes.as_flattened().as_flattened().iter().take(self.length.load(Acquire) as usize);
        let bytes: Vec<_> = used.map(|byte| byte.load(Relaxed)).collect();
        let mut rest = &bytes[..];
        std::iter::from_fn(|| postcard::take_from_bytes(rest).map(|(code, after)| (rest = after, code).1).ok())
            .collect()
    }
}
