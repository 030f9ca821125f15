//! What hooks and the monitor append.

use super::frames::RawFrame;
use crate::Nanos;
use crate::model::schedule::Channel;
use crate::model::sql::Dialect;
use crate::model::units::IntervalKind;
use crate::runtime::turns::EndedTurn;
use crate::runtime::unsampled::Unsampled;
use crate::wire::event::EventBuffer;

/// A stack is sent as its difference from the last in the same slot. Threads share slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slot(pub(super) u8);

impl Slot {
    /// Of those that hooks use, and of those that the monitor does.
    pub const EACH: usize = 32;

    pub fn of_hook(thread: u32) -> Self {
        Self((thread as usize % Self::EACH) as u8)
    }

    pub fn of_monitor(thread: u32) -> Self {
        Self((Self::EACH + thread as usize % Self::EACH) as u8)
    }

    /// Among its own kind.
    pub fn index(self) -> usize {
        usize::from(self.0) % Self::EACH
    }
}

/// What a thread's time is labelled with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    pub thread: u32,
    pub tags: u32,
    /// The serial number of the query that it is in, or 0.
    pub query: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Timed {
    pub kind: IntervalKind,
    pub actor: u32,
    pub began: Nanos,
    pub ended: Nanos,
}

/// The length of the next bytes in the batch. Memory that one thread allocates and another frees
/// would slow the program's own `malloc` too.
pub struct Text(pub(super) usize);

/// Those that speak of a stack mean that of the last `Stack`.
pub enum Record {
    /// Its `added` frames are the next in the batch. In a trace point, it ends at the caller of the watched method.
    Stack {
        slot: Slot,
        shared: u16,
        added: u16,
        markings: u64,
        is_in_trace_point: bool,
    },
    /// It ends `at`. A wait that `is_uncredited` began before the experiment could place it.
    Time {
        label: Label,
        time: Unsampled,
        at: Nanos,
        is_uncredited: bool,
    },
    /// A tick in a loop of JIT code, which keeps no counter, so that only a `LoopLine` can tell its line.
    LoopTick {
        label: Label,
        time: Unsampled,
        at: Nanos,
    },
    LoopLine {
        label: Label,
    },
    /// The stack is that of the wait that follows.
    Turn {
        label: Label,
        turn: EndedTurn,
        channel: Option<Channel>,
    },
    /// A turn that no wait follows, and which needs no stack.
    SplitTurn(EndedTurn),
    /// Until `QueryEnded`, a label can name it.
    Statement {
        serial: u32,
        sql: Text,
        dialect: Dialect,
        /// Its library hands the rows to a block, whose time is not the query's.
        yields: bool,
    },
    /// A template has its `file`. A query is the label's.
    Interval {
        label: Label,
        timed: Timed,
        file: Option<Text>,
    },
    /// The actor's request or job has ended.
    UnitEnded {
        actor: u32,
        length: Nanos,
        at: Nanos,
    },
    QueryEnded {
        serial: u32,
    },
    /// Until `SectionEnded`, the thread's stacks have its frame just inside the method that a trace point is in.
    SectionBegan {
        thread: u32,
        kind_name_and_file: [Text; 3],
        line: Option<u32>,
    },
    SectionEnded {
        thread: u32,
    },
    /// Remembers the stack under this number, for an object that was made there.
    Keep {
        serial: u32,
        label: Label,
        at: Nanos,
    },
    Allocation {
        serial: u32,
        class: u32,
        count: u32,
    },
    Release {
        serial: u32,
    },
    /// From when time counts. `None` while the program has paused the recording.
    CountFrom(Option<Nanos>),
}

/// Appends the bytes of a text.
pub trait TextSource: FnOnce(&mut Vec<u8>) {}

impl<F: FnOnce(&mut Vec<u8>)> TextSource for F {}

/// Records in order, with what is not of a fixed size beside them.
#[derive(Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub frames: Vec<RawFrame>,
    pub(super) texts: Vec<u8>,
    /// Events that need no stack, and may overtake the records.
    pub events: EventBuffer,
}

impl Batch {
    /// `read` adds a stack's new frames, and returns how many it shares.
    pub fn push_stack(
        &mut self,
        slot: Slot,
        markings: u64,
        is_in_trace_point: bool,
        read: impl FnOnce(&mut Vec<RawFrame>) -> usize,
    ) {
        let before = self.frames.len();
        let shared = read(&mut self.frames) as u16;
        let added = (self.frames.len() - before) as u16;
        self.records.push(Record::Stack { slot, shared, added, markings, is_in_trace_point });
    }

    /// The next record that has any text must have this.
    pub fn push_text(&mut self, write: impl TextSource) -> Text {
        let before = self.texts.len();
        write(&mut self.texts);
        Text(self.texts.len() - before)
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.events.bytes().is_empty()
    }

    /// Empties `other`.
    pub fn append(&mut self, other: &mut Self) {
        self.records.append(&mut other.records);
        self.frames.append(&mut other.frames);
        self.texts.append(&mut other.texts);
        self.events.take_from(&mut other.events);
    }
}
