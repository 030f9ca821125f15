//! Gathers one process's schedule from its events.

use super::decoder::{Decoder, Item, time};
use super::event::Event;
use crate::model::schedule::{Mark, Marked, ProcessSchedule, Schedule, Tick, Turn};
use crate::model::{Point, PointType, State};
use crate::{Error, Nanos, Result};

/// A file may not claim more. A process counts far fewer.
const MOST_POINTS: usize = 4096;

#[derive(Default)]
pub struct ScheduleReader {
    pub process: ProcessSchedule,
    points: Vec<u32>,
}

impl ScheduleReader {
    /// `offset` is added to every time. Points are numbered in `schedule`.
    pub fn follow(&mut self, item: &Item, decoder: &Decoder, offset: Nanos, schedule: &mut Schedule) -> Result<()> {
        let Self { process, points } = self;
        let known = |point: u32| {
            points.get(point as usize).copied().ok_or_else(|| Error::damaged("an event names an unknown point"))
        };
        let mut mark = |at, what| time(at).map(|at| process.marks.push(Mark { at: offset + at, what }));
        let mut point = |name: &str, kind| {
            let has_room = schedule.points.len() < MOST_POINTS;
            has_room
                .then(|| schedule.point(Point { name: name.into(), kind }))
                .ok_or_else(|| Error::damaged("there are too many points"))
        };
        match *item {
            Item::Sample(it) if matches!(it.state, State::Running | State::Collecting) => {
                let is_collecting = it.state == State::Collecting;
                process.ticks.push(Tick { at: offset + it.at, weight: it.weight, stack: it.stack, is_collecting });
            }
            Item::Other(Event::Turn { actor, at, held, queued, cause, stack }) => {
                let (ended, stack) = (offset + time(at)?, decoder.stack(stack)?);
                let began = ended - time(held)?;
                process.turns.push(Turn { actor, ready: began - time(queued)?, cause, began, ended, stack });
            }
            Item::Other(Event::Point { name, is_latency }) => {
                points.push(point(name, if is_latency { PointType::Latency } else { PointType::Throughput })?);
            }
            Item::Other(Event::Visits { point, at, count }) => {
                mark(at, Marked::Visits { point: known(point)?, count })?
            }
            Item::Other(Event::Span { point, at, length }) => {
                mark(at, Marked::Span { point: known(point)?, length: time(length)? })?
            }
            Item::Other(Event::Query { stack, at, is_cached }) => {
                mark(at, Marked::Query { stack: decoder.stack(stack)?, is_cached })?
            }
            Item::Other(Event::Unit { whole, part, at, length, .. }) => {
                let length = time(length)?;
                mark(at, Marked::Visits { point: point(whole, PointType::Throughput)?, count: 1 })?;
                if !part.is_empty() {
                    mark(at, Marked::Span { point: point(&format!("{whole}: {part}"), PointType::Latency)?, length })?;
                }
                mark(at, Marked::Span { point: point(whole, PointType::Latency)?, length })?;
            }
            _ => {}
        }
        Ok(())
    }
}
