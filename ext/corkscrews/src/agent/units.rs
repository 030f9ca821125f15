//! Requests, jobs and examples, with their queries, their templates and the work that they hand on.

use corkscrews_core::Nanos;
use corkscrews_core::model::PointType;
use corkscrews_core::model::sql::Dialect;
use corkscrews_core::model::units::{IntervalKind, UnitDetail};
use corkscrews_core::recorder::{Record, TextSource, Timed};
use corkscrews_core::runtime::points::Counter;
use corkscrews_core::wire::event::Event;

use super::attachment::{announce, with_attachment, with_capture, with_tracer};
use super::context::Context;
use super::globals::{ENGINE, PROCESS};
use super::progress::{both_clocks, context, count_visit, counter, virtual_now};
use crate::os;
use crate::vm::{Gvl, Safepoint, Thread};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QueryKind {
    Sent,
    Cached,
    Schema,
    Transaction,
    /// More rows of one that has been counted.
    Continued,
}

impl QueryKind {
    const ALL: [Self; 5] = [Self::Sent, Self::Cached, Self::Schema, Self::Transaction, Self::Continued];
}

/// A thread, and when it asked for help.
pub type Ticket = (u32, Nanos);

/// Returns what `finish` takes, unless nothing counts it.
pub fn begin(gvl: Option<Gvl>, whole: &[u8]) -> Option<Nanos> {
    counter(whole, PointType::Latency)?;
    gvl.zip(context(&gvl)).into_iter().for_each(|(gvl, context)| enter(gvl, context));
    if let Some((gvl, thread)) = gvl.and_then(|gvl| Some((gvl, traced_thread(gvl)?))) {
        announce(gvl, &Event::UnitBegan { thread });
    }
    Some(virtual_now(gvl))
}

/// `part` is its route or class. With no `began`, it did no work and is not counted. One that has
/// failed is no progress.
pub fn finish(here: Option<Safepoint>, whole: &str, part: Option<&str>, began: Option<Nanos>, detail: UnitDetail) {
    let gvl = here.map(Safepoint::gvl);
    let context = context(&gvl);
    let counts = gvl.zip(context).map(|(gvl, context)| leave(gvl, context, detail.clone()));
    let Some((began, visits)) = began.zip(counter(whole.as_bytes(), PointType::Throughput)) else { return };
    let ((at, now), part) =
        (both_clocks(context), part.and_then(|it| ENGINE.shared.points.part(whole.as_bytes(), it.as_bytes())));
    if !detail.has_failed {
        count_visit(context, visits);
        counter(whole.as_bytes(), PointType::Latency).into_iter().chain(part).for_each(|it| it.end_span(began, now));
    }
    let Some((gvl, origin)) = gvl.and_then(|gvl| Some((gvl, origin(gvl)?))) else { return };
    let (point, thread) = (
        part.and_then(Counter::point).map(|it| it.name).unwrap_or_default(),
        context.map(Context::number).or_else(|| traced_thread(gvl)).unwrap_or(u32::MAX),
    );
    let ((queries, objects, detail), length) = (counts.unwrap_or((0, 0, detail)), (now - began).max(0));
    with_capture(gvl, |capture| {
        capture.feed.record(Record::UnitEnded { actor: detail.actor, length, at });
        capture.watchers.busy += length;
        // Its page can be opened once it is announced, and an idle server would never name its last frames.
        here.into_iter().filter(|_| capture.is_live).for_each(|here| capture.feed.caught_up(here, |_| ()));
    });
    announce(gvl, &Event::UnitDetail(detail));
    announce(
        gvl,
        &Event::Unit {
            whole,
            part: point.get(whole.len() + 2..).unwrap_or_default(),
            thread,
            at: at - origin,
            length,
            queries,
            objects,
        },
    );
}

/// `None` outside every unit.
pub fn ticket(gvl: Gvl) -> Option<Ticket> {
    PROCESS.current(&gvl).filter(|it| it.unit() != 0).map(|it| (it.number(), os::now()))
}

/// Returns what `finish_help` takes, unless the thread has a unit of its own.
pub fn begin_help(gvl: Gvl) -> Option<Nanos> {
    PROCESS.current(&gvl).filter(|it| it.unit() == 0).map(|context| enter(gvl, context)).map(|()| os::now())
}

pub fn finish_help(gvl: Gvl, (owner, asked): Ticket, began: Nanos) {
    let Some((context, origin)) = PROCESS.current(&gvl).zip(origin(gvl)) else { return };
    let ((queries, objects, _), now) = (leave(gvl, context, UnitDetail::default()), os::now());
    let (thread, asked, at) = (context.number(), (asked - origin).max(0), now - origin);
    announce(gvl, &Event::Helped { owner, asked, thread, at, length: now - began, queries, objects });
}

/// Until `end_query`, the thread's stacks have the query's frame on top. False, with nothing to
/// end, for more rows inside a query.
pub fn begin_query(gvl: Gvl, sql: impl TextSource, dialect: Dialect, kind: QueryKind, is_driver: bool) -> bool {
    let Some(context) =
        PROCESS.current(&gvl).filter(|it| kind != QueryKind::Continued || it.open_queries.innermost() == 0)
    else {
        return false;
    };
    context.queries.add_alone(matches!(kind, QueryKind::Sent | QueryKind::Transaction).into());
    context.cached.add_alone((kind == QueryKind::Cached).into());
    context.transactions.add_alone((kind == QueryKind::Transaction).into());
    let begin = |capture: &mut super::capture::Capture| {
        let (serial, sql) = (capture.feed.next_serial(), capture.feed.batch.push_text(sql));
        capture.feed.record(Record::Statement { serial, sql, dialect, yields: is_driver });
        context.open_queries.push([serial.into(), os::now(), kind as i64]);
        PROCESS.running.relabel(context);
    };
    with_capture(gvl, begin).is_some()
}

pub fn end_query(gvl: Gvl) {
    let Some(context) = PROCESS.current(&gvl) else { return };
    let [serial, began, kind] = context.open_queries.first();
    let kind = match QueryKind::ALL[kind as usize] {
        QueryKind::Sent | QueryKind::Transaction => Some(IntervalKind::Query),
        QueryKind::Cached => Some(IntervalKind::CachedQuery),
        QueryKind::Schema => Some(IntervalKind::SchemaQuery),
        QueryKind::Continued => None,
    };
    with_capture(gvl, |capture| {
        for kind in kind.into_iter().filter(|_| serial != 0) {
            capture.add_interval(gvl, context, Timed { kind, actor: PROCESS.actor(context), began, ended: os::now() });
        }
        context
            .open_queries
            .pop()
            .into_iter()
            .for_each(|_| capture.feed.record(Record::QueryEnded { serial: serial as u32 }));
    });
    PROCESS.running.relabel(context);
}

pub fn end_template(gvl: Gvl, file: impl TextSource, began: Nanos) {
    if let Some(context) = PROCESS.current(&gvl) {
        let timed = Timed { kind: IntervalKind::Template, actor: PROCESS.actor(context), began, ended: os::now() };
        with_capture(gvl, |capture| capture.add_template(gvl, context, timed, file));
    }
}

fn traced_thread(gvl: Gvl) -> Option<u32> {
    let mut number = None;
    with_tracer(gvl, |tracer| number = tracer.number_of(Thread::current(&gvl)));
    number
}

fn origin(gvl: Gvl) -> Option<Nanos> {
    with_attachment(gvl, |it| it.setup.request.origin)
}

fn enter(gvl: Gvl, context: &Context) {
    context.unit_since.set(os::now());
    if context.units.add(1) == 1 {
        context.clear_counts();
        with_capture(gvl, |capture| {
            capture.objects.count(gvl, None, &capture.feed);
            context.cpu_at_start.set(if capture.only_counts { os::thread_cpu() } else { 0 });
        });
        PROCESS.running.relabel(context);
    }
}

/// Returns its queries and objects, and the rest of what was counted.
fn leave(gvl: Gvl, context: &Context, detail: UnitDetail) -> (u32, u64, UnitDetail) {
    with_capture(gvl, |capture| capture.objects.count(gvl, Some(context), &capture.feed));
    context.units.set((context.units.get() - 1).max(0));
    context.unit_since.set(os::now());
    PROCESS.running.relabel(context);
    let clock = Some(context.cpu_at_start.get()).filter(|start| *start > 0).map(|start| (start, os::thread_cpu()));
    clock.into_iter().for_each(|(_, now)| context.cpu_at_start.set(now));
    let detail = UnitDetail {
        actor: PROCESS.actor(context),
        cached: context.cached.take() as u32,
        transactions: context.transactions.take() as u32,
        cpu: clock.map_or(0, |(start, now)| now - start),
        gc_cpu: context.gc_cpu.take().max(0),
        ..detail
    };
    (context.queries.take() as u32, context.objects.take() as u64, detail)
}
