//! Visits and spans, stamped with the calling thread's virtual clock. Any Ractor may call these.

use corkscrews_core::Nanos;
use corkscrews_core::model::PointType;
use corkscrews_core::runtime::points::Counter;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::spans::{MOST_OPEN_SPANS, OpenSpans};

use super::threads::{self, Context};
use super::{ENGINE, lifecycle};
use crate::os;
use crate::vm::{Gvl, GvlCell};

static SPANS: GvlCell<Option<OpenSpans>> = GvlCell::new(None);

pub fn counter(name: &[u8], kind: PointType) -> Option<&'static Counter> {
    let is_counting = ENGINE.shared.status() == Status::Recording;
    is_counting.then(|| ENGINE.shared.points.counter(name, kind)).flatten()
}

/// `gvl` is `None` in other Ractors, whose threads keep no account.
pub fn virtual_now(gvl: Option<Gvl>) -> Nanos {
    clock_of(gvl.as_ref().and_then(threads::current))
}

pub fn visit(gvl: Option<Gvl>, counter: &Counter) {
    let context = gvl.as_ref().and_then(threads::current);
    let now = clock_of(context);
    counter.visit(now);
    if let Some(context) = context {
        context.cycles.note(counter, now);
    }
}

/// One request, job or example has ended. `part` is its route or class.
pub fn finish_unit(gvl: Option<Gvl>, whole: &[u8], part: Option<&[u8]>, began: Nanos) {
    let Some(visits) = counter(whole, PointType::Throughput) else { return };
    visit(gvl, visits);
    let (now, part) = (virtual_now(gvl), part.and_then(|part| ENGINE.shared.points.part(whole, part)));
    counter(whole, PointType::Latency).into_iter().chain(part).for_each(|spans| spans.end_span(began, now));
}

pub fn begin_span(gvl: Gvl, counter: &Counter) {
    let context = threads::current(&gvl);
    let (thread, now) = (context.map_or(0, Context::number), clock_of(context));
    let refusals = SPANS.with(gvl, |spans| spans.get_or_insert_default().begin(counter.key(), thread, now));
    if refusals == Some(1) {
        let text = format!(
            "Over {MOST_OPEN_SPANS} latency spans were open at once, so latencies are unreliable. Match each latency_begin with a latency_end."
        );
        lifecycle::warn(gvl, &text);
    }
}

pub fn end_span(gvl: Gvl, counter: &Counter) {
    let context = threads::current(&gvl);
    let thread = context.map_or(0, Context::number);
    if let Some(began) = SPANS.with(gvl, |spans| spans.as_mut()?.end(counter.key(), thread)).flatten() {
        counter.end_span(began, clock_of(context));
    }
}

pub(super) fn forget_spans(gvl: Gvl) {
    SPANS.with(gvl, |spans| *spans = None);
}

fn clock_of(context: Option<&Context>) -> Nanos {
    let (ledger, now) = (ENGINE.ledger(), os::now());
    now - context.map_or_else(|| ledger.delay(now), |context| ledger.paid(&context.account))
}
