//! What a replay needs beside the samples: turns with the GVL, visits, spans and queries.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::PointType;
use corkscrews_core::model::schedule::Usage;
use corkscrews_core::runtime::points::Counter;
use corkscrews_core::runtime::spans::OpenSpans;
use corkscrews_core::runtime::turns::EndedTurn;
use corkscrews_core::wire::event::{Event, EventBuffer};
use corkscrews_core::{MICROSECOND, Nanos};
use rustc_hash::FxHashMap;

use super::{Pending, Sampler};
use crate::agent::context::Context;
use crate::agent::globals::{ENGINE, PROCESS};
use crate::os;
use crate::vm::{Gvl, Thread};

/// For each process. This bounds the file, and what a report has to hold.
const MOST_EVENTS: u32 = 3_000_000;
/// Visits closer than this make one event.
const CLOSEST_VISITS: Nanos = 200 * MICROSECOND;

#[derive(Default)]
struct Point {
    number: u32,
    last_event: Nanos,
    visits_since: u32,
}

#[derive(Default)]
pub struct Marks {
    events_left: u32,
    points: FxHashMap<u64, Point>,
    open_spans: OpenSpans,
    /// The count of objects when the GVL's holder was last given its own.
    allocated: u64,
    /// The time with the GVL since the last report of it, and the CPU clocks then.
    held: Nanos,
    cpu: Nanos,
    machine_cpu: Nanos,
}

impl Marks {
    pub fn new(records_schedule: bool) -> Self {
        Self {
            events_left: if records_schedule { MOST_EVENTS } else { 0 },
            cpu: os::process_cpu(),
            machine_cpu: os::machine_cpu(),
            ..Self::default()
        }
    }

    pub fn report_usage(&mut self, events: &mut EventBuffer) {
        let since = |last: &mut Nanos, now: Nanos| (now - std::mem::replace(last, now)).max(0);
        let (cpu, machine_cpu) =
            (since(&mut self.cpu, os::process_cpu()), since(&mut self.machine_cpu, os::machine_cpu()));
        events.push(&Event::Usage(Usage {
            held: std::mem::take(&mut self.held),
            cpu,
            machine_cpu,
            resident_bytes: os::resident_bytes(),
        }));
    }

    fn point(&mut self, counter: &Counter, events: &mut EventBuffer) -> Option<&mut Point> {
        let number = self.points.len() as u32;
        if !self.points.contains_key(&counter.key()) {
            let point = counter.point()?;
            events.push(&Event::Point { name: &point.name, is_latency: point.kind == PointType::Latency });
        }
        Some(self.points.entry(counter.key()).or_insert(Point { number, ..Point::default() }))
    }
}

impl Sampler {
    pub fn open_spans(&mut self) -> &mut OpenSpans {
        &mut self.marks.open_spans
    }

    /// On the thread itself, with the stack of the wait that follows.
    pub fn mark_turn(&mut self, gvl: Gvl, context: &Context, turn: EndedTurn) {
        if self.admits_mark() {
            self.marks.held += turn.ended - turn.began;
            let path = self.enter(gvl, Thread::current(&gvl), context);
            self.keep(path, Pending::Turn(turn));
        }
    }

    pub fn mark_visit(&mut self, counter: &Counter) {
        let (now, events) = (os::now(), &mut self.outbox.events);
        let Some(point) = (self.marks.events_left > 0).then(|| self.marks.point(counter, events)).flatten() else {
            return;
        };
        point.visits_since += 1;
        if now - point.last_event >= CLOSEST_VISITS {
            let event = Event::Visits { point: point.number, at: now - self.origin, count: point.visits_since };
            (point.last_event, point.visits_since) = (now, 0);
            if self.admits_mark() {
                self.outbox.events.push(&event);
            }
        }
    }

    pub fn mark_span(&mut self, counter: &Counter, length: Nanos) {
        if let Some(point) = self.admits_mark().then(|| self.marks.point(counter, &mut self.outbox.events)).flatten() {
            self.outbox.events.push(&Event::Span {
                point: point.number,
                at: os::now() - self.origin,
                length: length.max(0),
            });
        }
    }

    /// Until `end_query`, the thread's stacks have the query's frame on top.
    pub fn begin_query(&mut self, gvl: Gvl, context: &Context, fingerprint: &str, is_cached: bool) {
        context.queries.add((!is_cached).into());
        context.query.store(self.stacks.query(fingerprint), Relaxed);
        if self.admits_mark() {
            let path = self.enter(gvl, Thread::current(&gvl), context);
            self.keep(path, Pending::Query { at: os::now(), is_cached });
        }
        if is_cached {
            context.query.store(0, Relaxed);
        }
        PROCESS.running.relabel(context);
    }

    /// Gives the objects made since the last call to `context`, or with none to nobody.
    pub fn count_objects(&mut self, gvl: Gvl, context: Option<&Context>) {
        let allocated = self.figures.allocated(gvl);
        let made = allocated.saturating_sub(std::mem::replace(&mut self.marks.allocated, allocated));
        if let Some(context) = context {
            context.objects.add(made as i64);
            ENGINE.shared.objects.add(made as i64);
        }
    }

    /// An experiment's pauses are no part of the program's schedule.
    fn admits_mark(&mut self) -> bool {
        let is_admitted = self.marks.events_left > 0 && !ENGINE.ledger().is_active() && self.counts_from().is_some();
        self.marks.events_left -= u32::from(is_admitted);
        if is_admitted && self.marks.events_left == 0 {
            let text =
                format!("The schedule reached {MOST_EVENTS} events, so replay covers only the start of the run.");
            self.outbox.events.push(&Event::Warning(&text));
        }
        is_admitted
    }
}
