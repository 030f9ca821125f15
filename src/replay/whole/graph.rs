//! A run as steps of its actors, tied together by signals.

use std::ops::Range;

use crate::Nanos;
use crate::replay::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// With the GVL and a core, for this long if it has the core to itself. The places of its ticks are a range.
    Run {
        work: Nanos,
        first_tick: u32,
        ticks: u32,
    },
    /// With a core, and without the GVL.
    Native {
        work: Nanos,
        place: u32,
    },
    /// With neither. A reply comes `since_send` after the last `Send`.
    Wait {
        length: Nanos,
        place: u32,
        since_send: Option<u32>,
    },
    /// Time that no change can shorten, and in which the actor does nothing of its own.
    Idle(Nanos),
    /// Until `lag` after the signal.
    Await {
        signal: u32,
        lag: Nanos,
        is_guess: bool,
    },
    Signal(u32),
    Send,
    /// It has just been given its next job.
    Take {
        queue: u32,
        at: Nanos,
    },
    /// It needs one of a pool's workers, or sets one free.
    Hire(u32),
    Dismiss(u32),
    /// What an experiment cost.
    Pause {
        length: Nanos,
        keeps_gvl: bool,
    },
}

impl Step {
    pub fn places(&self) -> Range<usize> {
        match *self {
            Self::Run { first_tick, ticks, .. } => first_tick as usize..(first_tick + ticks) as usize,
            Self::Native { place, .. } | Self::Wait { place, .. } => place as usize..place as usize + 1,
            _ => 0..0,
        }
    }
}

/// A thread, a fiber, or a stretch of a process's life in which it runs no recorded Ruby.
#[derive(Debug, Default)]
pub struct Actor {
    pub steps: Vec<Step>,
    /// Whose GVL it takes.
    pub process: usize,
    pub pid: u32,
    pub number: Option<u32>,
}

#[derive(Default)]
pub struct Graph {
    pub actors: Vec<Actor>,
    /// Once it is built, they go to the replay.
    pub places: Vec<Place>,
    pub signals: u32,
    pub processes: usize,
    pub pools: usize,
    /// The signal that the command has ended.
    pub end: u32,
    pub recorded: Nanos,
    pub has_guesses: bool,
    pub has_pauses: bool,
}

impl Graph {
    pub fn signal(&mut self) -> u32 {
        self.signals += 1;
        self.signals - 1
    }

    pub fn place(&mut self, place: Place) -> u32 {
        self.places.push(place);
        self.places.len() as u32 - 1
    }
}

/// How much work a core does over time, when more are at work than there are cores.
pub struct Crowding {
    /// From each time on: the work so far, and its rate.
    changes: Vec<(Nanos, f64, f64)>,
}

impl Crowding {
    /// `busy` has each stretch for which something wanted a core.
    pub fn of(busy: impl Iterator<Item = Range<Nanos>>, cores: usize) -> Self {
        let mut edges: Vec<_> = busy.flat_map(|it| [(it.start, 1), (it.end, -1)]).collect();
        edges.sort_unstable();
        let (mut changes, mut count) = (vec![(0, 0.0, 1.0)], 0_i64);
        for (at, change) in edges {
            count += change;
            let (rate, &(since, work, old)) = (rate(count.max(0) as usize, cores), &changes[changes.len() - 1]);
            changes.extend((rate != old).then_some((at, work + (at - since) as f64 * old, rate)));
        }
        Self { changes }
    }

    pub fn work(&self, within: Range<Nanos>) -> Nanos {
        let by = |at: Nanos| {
            let (since, work, rate) = self.changes[self.changes.partition_point(|it| it.0 <= at).saturating_sub(1)];
            work + (at - since) as f64 * rate
        };
        (by(within.end) - by(within.start)).round().max(0.0) as Nanos
    }
}

pub fn rate(at_work: usize, cores: usize) -> f64 {
    if at_work <= cores { 1.0 } else { cores as f64 / at_work as f64 }
}
