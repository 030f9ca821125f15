//! What is kept for each Ruby thread, and what a process needs to attach.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use corkscrews_core::model::settings::AttachRequest;
use corkscrews_core::runtime::activity::ThreadActivity;
use corkscrews_core::runtime::fibers::FiberHost;
use corkscrews_core::runtime::ledger::{Account, Ledger};
use corkscrews_core::runtime::points::Cycles;
use corkscrews_core::runtime::timeslice::Turn;
use corkscrews_core::runtime::turns::OpenTurn;
use corkscrews_core::{Nanos, Tally};

use super::channels::Watched;
use crate::vm::GcFigures;

/// All that a process needs to attach, and so a forked child in its turn.
pub struct Enrolment {
    pub request: AttachRequest,
    pub ruby: String,
    pub figures: GcFigures,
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
    /// The number of the query that it is in, or 0.
    pub(super) query: AtomicU32,
    /// The requests or jobs that it is in, and the queries and objects that those have made.
    pub(super) units: Tally,
    pub(super) queries: Tally,
    pub(super) objects: Tally,
    pub(super) jobs_run: Tally,
}

impl Context {
    pub fn number(&self) -> u32 {
        self.number.load(Relaxed)
    }

    pub fn turn(&self, ledger: &Ledger, now: Nanos) -> Turn {
        Turn { experiment: ledger.experiment.id, thread: self.number(), now, paid: ledger.paid(&self.account) }
    }

    /// What its samples are labelled with now.
    pub(super) fn label(&self) -> Label {
        Label { thread: self.number(), tags: self.tags.load(Relaxed), query: self.query.load(Relaxed) }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Label {
    pub thread: u32,
    pub tags: u32,
    pub query: u32,
}
