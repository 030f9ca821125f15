//! Gathers one process's schedule from its events.

use super::decoder::{Decoder, Item, time};
use super::event::Event;
use crate::model::schedule::{Channel, Link, Mark, Marked, ProcessSchedule, Schedule, Tick, Turn};
use crate::model::units::IntervalKind;
use crate::model::{Point, PointType, State};
use crate::{Error, Nanos, Result};

/// A file may not claim more. A process counts far fewer.
const MOST_POINTS: usize = 4096;

#[derive(Default)]
pub struct ScheduleReader {
    pub process: ProcessSchedule,
    points: Vec<u32>,
    next_channel: Option<Channel>,
    next_has_failed: bool,
}

impl ScheduleReader {
    /// `offset` is added to every time. Points are numbered in `schedule`.
    pub fn follow(&mut self, item: &Item, decoder: &Decoder, offset: Nanos, schedule: &mut Schedule) -> Result<()> {
        let Self { process, points, next_channel, next_has_failed } = self;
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
                let (ready, channel) = (began - time(queued)?, next_channel.take());
                process.turns.push(Turn { actor, ready, cause, began, ended, stack, channel });
            }
            Item::Other(Event::Uses(channel)) => *next_channel = Some(channel),
            Item::Other(Event::Link { at, link }) => {
                if let Link::Paused { length } = link {
                    time(length)?;
                }
                mark(at, Marked::Link(link))?;
            }
            Item::Other(Event::Process { pid, at, .. }) => {
                (process.pid, process.attached_at) = (pid, offset + time(at)?)
            }
            Item::Other(Event::Lineage { parent, forked_at, loading }) => {
                process.loading = time(loading.max(0))?;
                (process.parent, process.forked_at) = (parent, forked_at.map(time).transpose()?.map(|at| offset + at));
            }
            Item::Other(Event::Detached { at }) => process.detached_at = Some(offset + time(at)?),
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
            Item::Other(Event::Interval { kind, stack, at, length, .. }) if kind.is_query() => {
                let is_cached = kind == IntervalKind::CachedQuery;
                mark((time(at)? - time(length)?).max(0), Marked::Query { stack: decoder.stack(stack)?, is_cached })?;
            }
            Item::Other(Event::UnitDetail(ref detail)) => *next_has_failed = detail.has_failed,
            Item::Other(Event::Unit { .. }) if std::mem::take(next_has_failed) => {}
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
