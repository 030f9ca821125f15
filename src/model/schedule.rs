//! Who held the GVL and when, what each waited for, and where the program made progress.

use serde::{Deserialize, Serialize};

use super::State;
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

/// What a thread reads, writes or waits on. Recordings store the position, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Channel {
    Socket {
        descriptor: u32,
    },
    Pipe {
        inode: u64,
        is_written: bool,
    },
    /// One end of a socket pair. Both have the same maker.
    Pair {
        maker: u32,
        inode: u64,
    },
    /// `IO.select`.
    Several,
    /// A wait for a process to end.
    Child,
}

/// A tie that shows even where nobody had to wait. Recordings store the position, so add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Link {
    /// Its last wait was for this process, which has ended.
    Reaped {
        pid: u32,
    },
    /// It goes on from a join of that thread.
    Joined {
        actor: u32,
    },
    /// It has put an item in a queue, or taken one.
    Put {
        queue: u32,
    },
    Taken {
        queue: u32,
    },
    /// Its thread ends with this turn.
    Ended,
    /// It has just lost this long to an experiment, keeping the GVL.
    Paused {
        length: Nanos,
    },
    /// It gives up the GVL for an experiment's sake.
    SteppedAside,
    /// It has written to a socket, keeping the GVL.
    Sent,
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
    pub channel: Option<Channel>,
}

/// If a peer ended the wait before turn `index`: the last turn to begin by then, and when that was.
pub fn turn_at_wake(turns: &[Turn], index: usize) -> Option<(usize, Nanos)> {
    let Cause::Peer { ago } = turns[index].cause else { return None };
    let at = turns[index].ready.saturating_sub(ago.max(0));
    Some((turns[..index].partition_point(|turn| turn.began <= at).checked_sub(1)?, at))
}

/// A sample of running time. Like a mark, it belongs to the turn that its time falls in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tick {
    pub at: Nanos,
    pub weight: Nanos,
    pub stack: StackId,
    pub is_collecting: bool,
}

impl Tick {
    pub fn state(&self) -> State {
        if self.is_collecting { State::Collecting } else { State::Running }
    }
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
    Link(Link),
}

#[derive(Clone, Debug, Default)]
pub struct ProcessSchedule {
    pub pid: u32,
    pub parent: u32,
    pub forked_at: Option<Nanos>,
    pub attached_at: Nanos,
    /// Of the time before that, the profiler's own.
    pub loading: Nanos,
    pub detached_at: Option<Nanos>,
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
