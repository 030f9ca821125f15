//! What a profiled process reports, encoded with postcard.

use serde::{Deserialize, Serialize};

use crate::model::{Collection, Frame, State, Tags};
use crate::{Error, Nanos, Result};

/// Recordings store a variant's position and its fields in order. Add variants at the end, and
/// never change a released one.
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
}

impl<'a> Event<'a> {
    /// Stop at the first error: nothing after it has a meaning.
    pub fn decode(mut bytes: &'a [u8]) -> impl Iterator<Item = Result<Self>> {
        std::iter::from_fn(move || {
            (!bytes.is_empty()).then(|| {
                let (event, rest) = postcard::take_from_bytes(std::mem::take(&mut bytes))
                    .map_err(|_| Error::damaged("an event cannot be decoded"))?;
                bytes = rest;
                Ok(event)
            })
        })
    }
}

/// Encoded events on their way to the coordinator.
#[derive(Default)]
pub struct EventBuffer(Vec<u8>);

impl EventBuffer {
    pub fn push(&mut self, event: &Event) {
        postcard::to_io(event, &mut self.0).expect("writing to memory cannot fail");
    }

    /// Takes events that are encoded already.
    pub fn append(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn discard(&mut self, length: usize) {
        self.0.drain(..length);
    }
}
