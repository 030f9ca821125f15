//! Who held the GVL and when, what each waited for, and where the program made progress.

use serde::{Deserialize, Serialize};

use super::experiments::Point;
use super::stacks::StackId;
use crate::Nanos;

/// What ended a wait. Recordings store the position, so add new ones at the end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// I/O, a timer or native code.
    #[default]
    Outside,
    /// Whoever held the GVL this long before the wait ended.
    Peer { ago: Nanos },
    /// Another profiled process, through a pipe or by exiting.
    OtherProcess,
}

/// One stretch with the GVL. An actor is a thread, or a fiber under a scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    pub actor: u32,
    /// When the wait before it ended, and why.
    pub ready: Nanos,
    pub cause: Cause,
    pub began: Nanos,
    pub ended: Nanos,
    /// Where it went on to wait.
    pub stack: StackId,
}

/// A sample of running time. Like a mark, it belongs to the turn that its time falls in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick {
    pub at: Nanos,
    pub weight: Nanos,
    pub stack: StackId,
    pub is_collecting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub at: Nanos,
    pub what: Marked,
}

/// A `point` indexes the schedule's points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marked {
    Visits {
        point: u32,
        count: u32,
    },
    /// The end of a span.
    Span {
        point: u32,
        length: Nanos,
    },
    /// The start of a query, whose frame is on top of `stack`.
    Query {
        stack: StackId,
        is_cached: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct ProcessSchedule {
    pub turns: Vec<Turn>,
    pub ticks: Vec<Tick>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub processes: Vec<ProcessSchedule>,
    pub points: Vec<Point>,
}

impl Schedule {
    /// Events reach the file in batches, and so not quite in order of time.
    pub fn sort(&mut self) {
        for process in &mut self.processes {
            process.turns.sort_by_key(|turn| turn.began);
            process.ticks.sort_by_key(|tick| tick.at);
            process.marks.sort_by_key(|mark| mark.at);
        }
    }

    pub fn point(&mut self, point: Point) -> u32 {
        let known = self.points.iter().position(|it| *it == point);
        known.unwrap_or_else(|| {
            self.points.push(point);
            self.points.len() - 1
        }) as u32
    }
}

/// One request, job or example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// `requests`, `jobs` or `examples`.
    pub whole: String,
    /// Its route or class, or empty.
    pub part: String,
    pub thread: u32,
    pub began: Nanos,
    pub ended: Nanos,
    pub queries: u32,
    pub objects: u64,
}

impl Unit {
    /// The keys that `tag` gives.
    pub const KEYS: [&str; 3] = ["route", "job", "example"];

    /// What its samples are tagged with.
    pub fn tag(&self) -> (String, String) {
        let key = Self::KEYS[["requests", "jobs"].iter().position(|whole| *whole == self.whole).unwrap_or(2)];
        (key.into(), if self.part.is_empty() { "(any)".into() } else { self.part.clone() })
    }
}

/// A process's time with the GVL over about half a second, and CPU time meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub held: Nanos,
    pub cpu: Nanos,
    pub resident_bytes: u64,
    /// Of every process on the machine.
    pub machine_cpu: Nanos,
}

impl Usage {
    /// Whether it held the GVL for long enough to compare the two.
    pub fn is_telling(&self) -> bool {
        self.held >= 25 * crate::MILLISECOND
    }
}
