//! What a replay needs beside the samples: turns with the GVL, links between threads, visits, spans
//! and queries.

use std::sync::atomic::Ordering::Relaxed;

use corkscrews_core::model::schedule::{Cause, Channel, Link, Usage};
use corkscrews_core::model::settings::Settings;
use corkscrews_core::model::{Kind, PointType};
use corkscrews_core::recorder::Record;
use corkscrews_core::runtime::points::Counter;
use corkscrews_core::runtime::shared::Status;
use corkscrews_core::runtime::spans::OpenSpans;
use corkscrews_core::runtime::turns::EndedTurn;
use corkscrews_core::wire::event::Event;
use corkscrews_core::{MICROSECOND, MILLISECOND, Nanos};
use rustc_hash::FxHashMap;

use super::channels::Channels;
use super::feed::Feed;
use crate::agent::context::Context;
use crate::agent::globals::ENGINE;
use crate::os::{self, system};
use crate::vm::{self, Gvl};

/// For each process. This bounds the file, and what a report has to hold.
const MOST_EVENTS: u32 = 3_000_000;
const MOST_QUEUE_LINKS: u32 = 400_000;
/// Visits closer than this make one event.
const CLOSEST_VISITS: Nanos = 200 * MICROSECOND;
const LONGEST_TURN: Nanos = 20 * MILLISECOND;
const MOST_UNBORN: usize = 10_000;

#[derive(Default)]
struct Point {
    number: u32,
    last_event: Nanos,
    visits_since: u32,
}

#[derive(Default)]
pub struct Schedule {
    pub channels: Channels,
    pub open_spans: OpenSpans,
    is_causal: bool,
    /// A comparison wants the most memory that there has been, which looks now and then would miss.
    wants_peak: bool,
    /// A server is never replayed whole, so it needs nothing from during its experiments.
    is_server: bool,
    events_left: u32,
    queue_links: u32,
    points: FxHashMap<u64, Point>,
    /// When each thread was made that has not begun yet.
    unborn: FxHashMap<u64, Nanos>,
    /// The time with the GVL since the last report of it, and the CPU clocks then.
    held: Nanos,
    cpu: Nanos,
    cores_cpu: Nanos,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        let is_causal = settings.kind == Kind::Causal;
        Self {
            is_causal,
            wants_peak: settings.causal.only_counts,
            events_left: if settings.keeps_schedule() { MOST_EVENTS } else { 0 },
            cpu: os::process_cpu(),
            cores_cpu: is_causal.then(|| system().cores_cpu()).flatten().unwrap_or(0),
            ..Self::default()
        }
    }

    pub fn poll(&mut self, gvl: Gvl, context: &Context, now: Nanos, is_counting: bool, feed: &mut Feed) {
        self.note_reaped(gvl, context, feed);
        if let Some(turn) = context.turn.split(now, LONGEST_TURN).filter(|_| is_counting && self.admits(feed)) {
            self.held += turn.ended - turn.began;
            feed.record(Record::SplitTurn(turn));
        }
    }

    pub fn end_last_turn(&mut self, context: &Context, feed: &mut Feed) {
        let turn = context.turn.end(os::now(), || None).filter(|_| self.admits(feed));
        turn.into_iter().for_each(|turn| feed.record(Record::SplitTurn(turn)));
    }

    pub fn report_usage(&mut self, gvl: Gvl, feed: &mut Feed) {
        let made = feed.figures.allocated(gvl).saturating_sub(feed.allocated_at_start);
        feed.event(&Event::Objects(made));
        if self.is_causal {
            let since = |last: &mut Nanos, now: Nanos| (now - std::mem::replace(last, now)).max(0);
            let cpu = since(&mut self.cpu, os::process_cpu());
            let machine_cpu = since(&mut self.cores_cpu, system().cores_cpu().unwrap_or(0));
            let resident_bytes =
                if self.wants_peak { system().peak_resident_bytes() } else { system().resident_bytes() };
            let held = std::mem::take(&mut self.held).max(0);
            feed.event(&Event::Usage(Usage { held, cpu, machine_cpu, resident_bytes }));
        }
    }

    pub fn note_server(&mut self, feed: &mut Feed) {
        if !std::mem::replace(&mut self.is_server, true) {
            feed.event(&Event::Server);
        }
    }

    pub fn note_creation(&mut self, thread: u64) {
        if self.unborn.len() >= MOST_UNBORN {
            self.unborn.clear();
        }
        self.unborn.insert(thread, os::now());
    }

    /// The thread was ready from when it was made.
    pub fn note_beginning(&mut self, thread: u64, context: &Context) {
        self.unborn.remove(&thread).into_iter().for_each(|at| context.turn.ready(at, Cause::Peer { ago: 0 }));
    }

    /// On the thread itself, with the stack of the wait that follows.
    pub fn end_turn(
        &mut self,
        gvl: Gvl,
        context: &Context,
        turn: EndedTurn,
        channel: Option<Channel>,
        feed: &mut Feed,
    ) {
        if self.admits(feed) {
            self.held += turn.ended - turn.began;
            feed.record_here(gvl, context, Record::Turn { label: context.label(), turn, channel });
        }
    }

    /// A wait for a process shows in `$?` soon after it has ended. True if one does.
    pub fn note_reaped(&mut self, gvl: Gvl, context: &Context, feed: &mut Feed) -> bool {
        let reaped = (self.events_left > 0).then(|| vm::last_reaped(gvl)).flatten();
        let Some(pid) = reaped.filter(|pid| *pid != context.reaped.load(Relaxed)) else { return false };
        context.reaped.store(pid, Relaxed);
        self.link(Link::Reaped { pid }, feed);
        true
    }

    pub fn link(&mut self, link: Link, feed: &mut Feed) {
        let is_of_queue = matches!(link, Link::Put { .. } | Link::Taken { .. });
        let is_needed = !self.is_server || matches!(link, Link::Sent | Link::Ended | Link::Joined { .. });
        if is_needed && (!is_of_queue || self.has_room_for_queues()) && self.admits(feed) {
            self.queue_links += u32::from(is_of_queue);
            self.held -= if let Link::Paused { length } = link { length } else { 0 };
            feed.event(&Event::Link { at: os::now() - feed.origin, link });
        }
    }

    pub fn has_room_for_queues(&self) -> bool {
        !self.is_server && self.events_left > 0 && self.queue_links < MOST_QUEUE_LINKS
    }

    pub fn visit(&mut self, counter: &Counter, feed: &mut Feed) {
        let now = os::now();
        let Some(point) = (self.events_left > 0).then(|| self.point(counter, feed)).flatten() else { return };
        point.visits_since += 1;
        if now - point.last_event >= CLOSEST_VISITS {
            let event = Event::Visits { point: point.number, at: now - feed.origin, count: point.visits_since };
            (point.last_event, point.visits_since) = (now, 0);
            if !ENGINE.ledger().is_active() && self.admits(feed) {
                feed.event(&event);
            }
        }
    }

    pub fn end_span(&mut self, counter: &Counter, at: Nanos, length: Nanos, feed: &mut Feed) {
        let is_admitted = !ENGINE.ledger().is_active() && self.admits(feed);
        if let Some(point) = is_admitted.then(|| self.point(counter, feed)).flatten() {
            feed.event(&Event::Span { point: point.number, at: at - feed.origin, length: length.max(0) });
        }
    }

    fn point(&mut self, counter: &Counter, feed: &mut Feed) -> Option<&mut Point> {
        let number = self.points.len() as u32;
        if !self.points.contains_key(&counter.key()) {
            let point = counter.point()?;
            feed.event(&Event::Point { name: &point.name, is_latency: point.kind == PointType::Latency });
        }
        Some(self.points.entry(counter.key()).or_insert(Point { number, ..Point::default() }))
    }

    pub fn admits(&mut self, feed: &mut Feed) -> bool {
        let is_admitted = self.events_left > 0
            && ENGINE.shared.status() != Status::WarmingUp
            && !(self.is_server && ENGINE.ledger().is_active());
        self.events_left -= u32::from(is_admitted);
        if is_admitted && self.events_left == 0 {
            let text =
                format!("The schedule reached {MOST_EVENTS} events, so replay covers only the start of the run.");
            feed.event(&Event::Warning(&text));
        }
        is_admitted
    }
}
