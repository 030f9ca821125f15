//! What a profiled process reports, encoded with postcard.

use serde::{Deserialize, Serialize};

use crate::model::heap::{Census, Size};
use crate::model::observations::Observation;
use crate::model::schedule::{Cause, Channel, Link, Usage};
use crate::model::units::{IntervalKind, UnitDetail};
use crate::model::{Collection, Frame, State, Tags};
use crate::{Error, Nanos, Result};

/// The position of `Event::Framed`, and one more than that of the last variant.
const FRAMED: u8 = 12;
const KNOWN: u8 = 37;

/// Recordings store a variant's position and its fields in order. Add variants at the end, raise
/// `KNOWN`, and never change a released one.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Event<'a> {
    /// `at` is when it attached. Times count from the start of the recording.
    Process {
        pid: u32,
        ruby: &'a str,
        at: Nanos,
    },
    Warning(&'a str),
    /// A process numbers its frames from 0, in the order announced.
    Frame(Frame),
    /// A process numbers its stacks from 1. Stack 0 is empty.
    Stack {
        parent: u32,
        frame: u32,
        line: u32,
    },
    Sample {
        thread: u32,
        stack: u32,
        tags: u32,
        state: State,
        at: Nanos,
        weight: Nanos,
        cpu: Nanos,
        waits: u32,
    },
    /// A later name replaces an earlier one.
    Thread {
        number: u32,
        name: &'a str,
    },
    /// Numbered from 1. Tags 0 are none.
    Tags(Tags),
    /// Numbered from 0.
    Class(&'a str),
    Allocation {
        thread: u32,
        stack: u32,
        tags: u32,
        class: u32,
        at: Nanos,
        count: u32,
    },
    Collection(Collection),
    /// As `trace::step` packs them.
    Steps(#[serde(with = "serde_bytes")] &'a [u8]),
    Detached {
        at: Nanos,
    },
    /// Each later variant goes inside this one, whose length lets a reader skip what it does not know.
    Framed(#[serde(with = "serde_bytes")] &'a [u8]),
    /// It ended `at`, after `held` with the GVL and `queued` for it.
    Turn {
        actor: u32,
        at: Nanos,
        held: Nanos,
        queued: Nanos,
        cause: Cause,
        stack: u32,
    },
    /// Numbered from 0.
    Point {
        name: &'a str,
        is_latency: bool,
    },
    Visits {
        point: u32,
        at: Nanos,
        count: u32,
    },
    Span {
        point: u32,
        at: Nanos,
        length: Nanos,
    },
    /// As format 2 had it. Now it is an `Interval`.
    Query {
        stack: u32,
        at: Nanos,
        is_cached: bool,
    },
    /// A request, job or example has ended.
    Unit {
        whole: &'a str,
        part: &'a str,
        thread: u32,
        at: Nanos,
        length: Nanos,
        queries: u32,
        objects: u64,
    },
    Usage(Usage),
    /// `on`, `off` or `not built`.
    Yjit(&'a str),
    /// Stacks, each the parent of the next, as a frame and a line.
    Stacks {
        parent: u32,
        frames: Vec<(u32, u32)>,
    },
    /// No frame or stack so far will be named by a later sample.
    Forgotten,
    /// What has changed by the next census. A process numbers its allocations from 0.
    Sizes(Vec<(u32, Size)>),
    Census(Census),
    Holder {
        object: u32,
        path: &'a str,
    },
    /// The `Turn` that comes next ends in a use of this.
    Uses(Channel),
    /// What ties the thread that has the GVL to another, or to another process.
    Link {
        at: Nanos,
        link: Link,
    },
    /// `forked_at` is known for a fork of a recorded process.
    Lineage {
        parent: u32,
        forked_at: Option<Nanos>,
        /// The time that the profiler took to attach.
        loading: Nanos,
    },
    /// The process takes requests or jobs as a server or a job runner.
    Server,
    /// The `uncollected_bytes` of the next census.
    Uncollected(u64),
    /// More of the `Unit` that comes next.
    UnitDetail(UnitDetail),
    Observed(Observation),
    /// It ended `at`.
    Interval {
        kind: IntervalKind,
        actor: u32,
        stack: u32,
        at: Nanos,
        length: Nanos,
    },
    /// A thread has worked for the unit that `owner` was in at `asked`.
    Helped {
        owner: u32,
        asked: Nanos,
        thread: u32,
        at: Nanos,
        length: Nanos,
        queries: u32,
        objects: u64,
    },
    /// How many objects the process has made since it attached.
    Objects(u64),
    /// In a trace: the calls that follow on this thread's fiber are those of its next `Unit`.
    UnitBegan {
        thread: u32,
    },
}

impl<'a> Event<'a> {
    /// Stop at the first error: nothing after it has a meaning.
    pub fn decode(mut bytes: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        let take = |bytes| postcard::take_from_bytes(bytes).map_err(|_| Error::damaged("an event cannot be decoded"));
        std::iter::from_fn(move || {
            while !bytes.is_empty() {
                let event;
                (event, bytes) = match take(std::mem::take(&mut bytes)) {
                    Ok(taken) => taken,
                    Err(error) => return Some(Err(error)),
                };
                match event {
                    Self::Framed([position, ..]) if *position >= KNOWN => {}
                    Self::Framed(inner) => return Some(take(inner).map(|(event, _later_fields)| event)),
                    event => return Some(Ok(event)),
                }
            }
            None
        })
    }
}

/// Encoded events on their way to the coordinator.
#[derive(Default)]
pub struct EventBuffer(Vec<u8>);

impl EventBuffer {
    pub fn push(&mut self, event: &Event) {
        let start = self.0.len();
        postcard::to_io(event, &mut self.0).expect("writing to memory cannot fail");
        match (self.0[start], self.0.len() - start) {
            (..=FRAMED, _) => {}
            (_, length @ ..0x80) => drop(self.0.splice(start..start, [FRAMED, length as u8])),
            _ => {
                let inner = self.0.split_off(start);
                self.push(&Event::Framed(&inner));
            }
        }
    }

    /// Takes events that are encoded already.
    pub fn append(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Empties `other`.
    pub fn take_from(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn discard(&mut self, length: usize) {
        self.0.drain(..length);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_unknown_event_is_skipped_and_so_are_unknown_fields() {
        let mut events = EventBuffer::default();
        events.push(&Event::Framed(&[KNOWN, 1, 2, 3]));
        events.push(&Event::Framed(&[20, 2, b'o', b'n', 99]));
        events.push(&Event::Detached { at: 5 });
        let decoded: Vec<_> = Event::decode(events.bytes()).map(Result::unwrap).collect();
        assert_eq!(decoded, [Event::Yjit("on"), Event::Detached { at: 5 }]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn events_of_any_length_come_back(name in ".{0,200}", at: i64) {
            let sent = [Event::Point { name: &name, is_latency: true }, Event::Warning(&name), Event::Span { point: 1, at, length: at }];
            let mut events = EventBuffer::default();
            sent.iter().for_each(|event| events.push(event));
            prop_assert!(Event::decode(events.bytes()).map(Result::unwrap).eq(sent));
        }

        #[test]
        fn any_bytes_end_in_events_or_one_error(bytes: Vec<u8>) {
            prop_assert!(Event::decode(&bytes).count() <= bytes.len());
        }
    }
}
