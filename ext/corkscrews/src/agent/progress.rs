//! Visits, spans and sections, stamped with the calling thread's virtual clock. `gvl` is `None`
//! in other Ractors, whose threads keep no account.

use corkscrews_core::Nanos;
use corkscrews_core::model::PointType;
use corkscrews_core::model::schedule::Link;
use corkscrews_core::recorder::{Record, TextSource};
use corkscrews_core::runtime::points::Counter;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::spans::MOST_OPEN_SPANS;
use corkscrews_core::wire::event::Event;

use super::attachment::{announce, with_capture};
use super::context::Context;
use super::globals::{ENGINE, PROCESS};
use super::hooks;
use crate::os;
use crate::vm::Gvl;

pub fn counter(name: &[u8], kind: PointType) -> Option<&'static Counter> {
    let shared = ENGINE.shared;
    if shared.first_progress.get() == 0 {
        shared.first_progress.set(os::now());
    }
    (shared.status() == Status::Recording).then(|| shared.points.counter(name, kind)).flatten()
}

pub fn virtual_now(gvl: Option<Gvl>) -> Nanos {
    clock_of(context(&gvl))
}

pub fn visit(gvl: Option<Gvl>, counter: &Counter) {
    count_visit(context(&gvl), counter);
    gvl.filter(|_| PROCESS.is_causal())
        .and_then(|gvl| with_capture(gvl, |capture| capture.schedule.visit(counter, &mut capture.feed)));
}

pub fn finish_span(gvl: Option<Gvl>, counter: &Counter, began: Nanos) {
    let (at, now) = both_clocks(context(&gvl));
    counter.end_span(began, now);
    gvl.and_then(|gvl| with_capture(gvl, |it| it.schedule.end_span(counter, at, now - began, &mut it.feed)));
}

pub fn note_send(gvl: Gvl) {
    hooks::link(gvl, Link::Sent);
}

/// False once there is no more use in telling.
pub fn note_take(gvl: Gvl, queue: u64) -> bool {
    hooks::link(gvl, Link::Taken { queue: hooks::queue_number(queue) });
    with_capture(gvl, |capture| capture.schedule.has_room_for_queues()) == Some(true)
}

pub fn note_server(gvl: Gvl) {
    with_capture(gvl, |capture| capture.schedule.note_server(&mut capture.feed));
}

/// From a trace point on a method.
pub fn begin_section(gvl: Gvl, kind_name_and_file: [impl TextSource; 3], line: Option<u32>) {
    let Some(context) = PROCESS.current(&gvl) else { return };
    with_capture(gvl, |capture| {
        let kind_name_and_file = kind_name_and_file.map(|it| capture.feed.batch.push_text(it));
        capture.feed.record_here(
            gvl,
            context,
            Record::SectionBegan { thread: context.number(), kind_name_and_file, line },
        );
    });
}

/// The thread's innermost.
pub fn end_section(gvl: Gvl) {
    if let Some(context) = PROCESS.current(&gvl) {
        with_capture(gvl, |capture| capture.feed.record(Record::SectionEnded { thread: context.number() }));
    }
}

pub fn begin_span(gvl: Gvl, counter: &Counter) {
    let context = PROCESS.current(&gvl);
    let (thread, now) = (context.map_or(0, Context::number), clock_of(context));
    if with_capture(gvl, |capture| capture.schedule.open_spans.begin(counter.key(), thread, now)) == Some(1) {
        let text = format!(
            "Over {MOST_OPEN_SPANS} latency spans were open at once, so latencies are unreliable. Match each latency_begin with a latency_end."
        );
        announce(gvl, &Event::Warning(&text));
    }
}

pub fn end_span(gvl: Gvl, counter: &Counter) {
    let thread = PROCESS.current(&gvl).map_or(0, Context::number);
    if let Some(began) = with_capture(gvl, |capture| capture.schedule.open_spans.end(counter.key(), thread)).flatten() {
        finish_span(Some(gvl), counter, began);
    }
}

pub(super) fn context(gvl: &Option<Gvl>) -> Option<&Context> {
    gvl.as_ref().and_then(|gvl| PROCESS.current(gvl))
}

pub(super) fn count_visit(context: Option<&Context>, counter: &Counter) {
    let now = clock_of(context);
    counter.visit(now);
    context.into_iter().for_each(|context| context.cycles.note(counter, now));
}

/// Real and virtual time, from one reading. What is saved as an end and a length would otherwise begin late.
pub(super) fn both_clocks(context: Option<&Context>) -> (Nanos, Nanos) {
    let (ledger, now) = (ENGINE.ledger(), os::now());
    (now, now - context.map_or_else(|| ledger.delay(now), |context| ledger.paid(&context.account)))
}

fn clock_of(context: Option<&Context>) -> Nanos {
    both_clocks(context).1
}
