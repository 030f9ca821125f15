//! What is kept for each Ruby thread, and what a process needs to attach.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::recorder::Label;
use corkscrews_core::runtime::activity::ThreadActivity;
use corkscrews_core::runtime::channels::End;
use corkscrews_core::runtime::fibers::FiberHost;
use corkscrews_core::runtime::ledger::{Account, Ledger};
use corkscrews_core::runtime::points::Cycles;
use corkscrews_core::runtime::timeslice::Turn;
use corkscrews_core::runtime::turns::OpenTurn;
use corkscrews_core::{Nanos, Tally};

use crate::vm::{GcFigures, Linkable};

/// All that a process needs to attach, and so a forked child in its turn.
pub struct Setup {
    pub request: AttachRequest,
    pub ruby: String,
    /// When the profiler began to load.
    pub began: Nanos,
    pub figures: GcFigures,
    /// Where the whole run may be replayed.
    pub links: Option<Linkable>,
}

#[derive(Default)]
pub struct Context {
    /// The attachment that follows it, or 0.
    pub(super) epoch: AtomicU64,
    pub(super) number: AtomicU32,
    pub account: Account,
    pub(super) activity: ThreadActivity,
    pub(super) turn: OpenTurn,
    /// It took the GVL ahead of its virtual time, and should step aside.
    pub(super) early: AtomicBool,
    /// It took the GVL in another thread's time slice, and should give it back.
    pub(super) out_of_turn: AtomicBool,
    /// Its wait began at frames with no names yet, so it is credited when it is over.
    pub(super) is_unplaced: AtomicBool,
    pub(super) cycles: Cycles,
    pub(super) channel: Watched,
    pub(super) fibers: FiberHost,
    pub(super) tags: AtomicU32,
    pub(super) open_queries: OpenQueries,
    /// The last process that it is known to have waited for.
    pub(super) reaped: AtomicU32,
    /// The requests or jobs that it is in, and the queries and objects that those have made.
    pub(super) units: Tally,
    pub(super) queries: Tally,
    pub(super) cached: Tally,
    pub(super) transactions: Tally,
    pub(super) objects: Tally,
    /// In a comparison: its CPU clock when the outermost began, and its time in collections since.
    pub(super) cpu_at_start: Tally,
    pub(super) gc_cpu: Tally,
    pub(super) suspended_at: Tally,
    /// When its innermost one began, or the last inside that ended.
    pub(super) unit_since: Tally,
    /// All its time in the GVL's queue and in collections.
    pub(super) held_up: Tally,
    /// How often its name could have been looked up.
    pub(super) namings: Tally,
}

impl Context {
    pub fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }

    /// Tells the request, job or example that it is in from any other. 0 outside all.
    pub fn unit(&self) -> u64 {
        if self.units.get() > 0 { self.unit_since.get() as u64 } else { 0 }
    }

    /// A clock for what its own code takes. Other threads' turns and collections come in lumps, at any call.
    pub fn own_time(&self, now: Nanos) -> Nanos {
        now - self.held_up.get()
    }

    pub(super) fn counts(&self) -> [&Tally; 4] {
        [&self.queries, &self.cached, &self.transactions, &self.objects]
    }

    pub(super) fn clear_counts(&self) {
        self.counts().into_iter().chain([&self.gc_cpu]).for_each(|tally| tally.set(0));
    }

    pub fn turn(&self, ledger: &Ledger, now: Nanos) -> Turn {
        Turn { experiment: ledger.experiment.id, thread: self.number(), now, paid: ledger.paid(&self.account) }
    }

    /// What its samples are labelled with now.
    pub(super) fn label(&self) -> Label {
        Label { thread: self.number(), tags: self.tags.load(Relaxed), query: self.open_queries.innermost() }
    }
}

/// The end of a channel that a thread is waiting on.
#[derive(Default)]
pub struct Watched(Tally, Tally);

impl Watched {
    pub fn set(&self, end: Option<End>) {
        let End { key, side } = end.unwrap_or(End { key: 0, side: 0 });
        self.0.set(key as i64);
        self.1.set(side as i64);
    }

    pub fn get(&self) -> Option<End> {
        Some(End { key: self.0.get() as u64, side: self.1.get() as u64 }).filter(|end| end.key != 0)
    }

    /// Whether another recorded thread or process could be at its other end.
    pub fn is_shared(&self) -> bool {
        self.get().is_some_and(|end| end != End::ANY)
    }
}

/// The queries that a thread is in, innermost first. One can send another, as a lazy BEGIN is sent.
#[derive(Default)]
pub struct OpenQueries([[Tally; 3]; 4]);

/// A serial number that is 0 for none, when it began, and its place among `QueryKind::ALL`.
pub type OpenQuery = [i64; 3];

impl OpenQueries {
    pub fn innermost(&self) -> u32 {
        self.0[0][0].get() as u32
    }

    /// The innermost, which stays open.
    pub fn first(&self) -> OpenQuery {
        self.0[0].each_ref().map(Tally::get)
    }

    pub fn push(&self, query: OpenQuery) {
        let [first, second, third, _] = self.take();
        self.set([query, first, second, third]);
    }

    pub fn pop(&self) -> Option<OpenQuery> {
        let [first, second, third, fourth] = self.take();
        self.set([second, third, fourth, OpenQuery::default()]);
        (first[0] != 0).then_some(first)
    }

    /// Only the thread itself changes them.
    pub fn take(&self) -> [OpenQuery; 4] {
        let all = self.0.each_ref().map(|query| query.each_ref().map(Tally::get));
        self.set(Default::default());
        all
    }

    pub fn set(&self, queries: [OpenQuery; 4]) {
        self.0.as_flattened().iter().zip(queries.as_flattened()).for_each(|(place, word)| place.set(*word));
    }
}
