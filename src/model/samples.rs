//! Time and allocations, by stack and thread.

use super::stacks::{StackId, Stacks};
use super::state::State;
use super::units::{Interval, Unit};
use crate::Nanos;

/// A stretch of one thread's time. A trace has one for each call path and route, which holds all of
/// their own time: in the whole trace, or in the slice that begins `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub stack: StackId,
    pub state: State,
    /// Indexes into the profile's threads and tags.
    pub thread: u32,
    pub tags: u32,
    /// When the time that it stands for ended, from the start of the recording.
    pub at: Nanos,
    pub weight: Nanos,
    pub cpu: Nanos,
    /// In a trace, calls. Otherwise, how many separate waits it stands for.
    pub count: u64,
}

impl Sample {
    /// A moment that is surely in it. A tick stands for the time before it, but was taken at its end.
    /// A short wait stands for several, and only the last of them is here.
    pub fn middle(&self) -> Nanos {
        let own_length = self.weight / self.count.clamp(1, 1 << 32) as Nanos;
        if matches!(self.state, State::Running | State::Collecting) { self.at } else { self.at - own_length / 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its place among all that were read, before any was filtered out.
    pub id: u32,
    pub stack: StackId,
    pub thread: u32,
    pub tags: u32,
    pub at: Nanos,
    /// Indexes into the profile's classes.
    pub class: u32,
    /// The objects that this one stands for. In a memory recording, those that are still alive.
    pub count: u64,
    pub bytes: u64,
}

impl Allocation {
    pub fn as_sample(&self, weight: u64) -> Sample {
        let Self { stack, thread, tags, at, count, .. } = *self;
        Sample { stack, thread, tags, at, count, weight: weight as Nanos, ..Sample::default() }
    }
}

/// When a traced thread was making calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub thread: u32,
    pub from: Nanos,
    pub to: Nanos,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    pub pid: u32,
    /// Its number in its process, by which the schedule knows it.
    pub number: Option<u32>,
    pub name: String,
}

pub type Tags = Vec<(String, String)>;

#[derive(Clone, Default)]
pub struct Profile {
    pub stacks: Stacks,
    pub samples: Vec<Sample>,
    pub allocations: Vec<Allocation>,
    pub stretches: Vec<Stretch>,
    /// The length of a trace's slices of time, if it was read in those.
    pub slice: Option<Nanos>,
    pub threads: Vec<Thread>,
    /// A sample's `tags` is 0 for none, or else one more than an index here.
    pub tags: Vec<Tags>,
    pub classes: Vec<String>,
    pub units: Vec<Unit>,
    pub intervals: Vec<Interval>,
}

impl Profile {
    pub fn tags_of(&self, tags: u32) -> &[(String, String)] {
        tags.checked_sub(1).map_or(&[], |index| &self.tags[index as usize])
    }

    /// The threads that have samples, busiest first, each with its samples in order of time.
    pub fn samples_by_thread(&self) -> Vec<(&Thread, Vec<&Sample>)> {
        let mut threads: Vec<_> = self.threads.iter().map(|thread| (thread, Vec::new())).collect();
        self.samples.iter().for_each(|sample| threads[sample.thread as usize].1.push(sample));
        threads.retain(|(_, samples)| !samples.is_empty());
        threads.sort_by_cached_key(|(_, samples)| -samples.iter().map(|sample| sample.weight).sum::<Nanos>());
        threads
    }

    pub fn add_thread(&mut self, pid: u32, number: Option<u32>, name: String) -> u32 {
        self.threads.push(Thread { pid, number, name });
        self.threads.len() as u32 - 1
    }
}
