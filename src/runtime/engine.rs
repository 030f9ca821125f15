//! The engine's whole state in one process: atomics and a ring, safe to touch from any hook.

use std::sync::atomic::AtomicBool;

use super::ledger::{Account, Ledger, ProcessLedger};
use super::ring::Ring;
use super::shared::SharedState;
use super::timeslice::Timeslice;
use crate::model::tuning::{DEFAULT_SAMPLE_PERIOD, WAIT_GRID_PERIODS};
use crate::model::{Kind, Site, TargetKind};
use crate::runtime::activity::{ProcessActivity, ThreadState};
use crate::{Nanos, Tally};

const RING_SIZE: usize = 8192;

#[derive(Default)]
pub struct Counters {
    pub samples: Tally,
    pub target_hits: Tally,
    pub gc_credit: Tally,
    pub threads_started: Tally,
    pub threads_ready: Tally,
    pub threads_resumed: Tally,
    pub threads_suspended: Tally,
    pub threads_exited: Tally,
    pub gc_enters: Tally,
    pub gc_exits: Tally,
    pub gc_pause: Tally,
    pub settlements: Tally,
    pub settled: Tally,
    pub monitor_ticks: Tally,
    pub monitor_requests: Tally,
    pub monitor_requests_missed: Tally,
    pub monitor_starts: Tally,
    pub monitor_stops: Tally,
    pub monitor_running: AtomicBool,
    pub job_registered: AtomicBool,
}

/// One sample, as the ring holds it.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub sequence: u64,
    pub site: Site,
    pub target_kind: u64,
    pub speedup: u8,
    pub experiment_id: u64,
    pub delay: Nanos,
    pub hit: bool,
}

pub struct Engine<'a> {
    /// The shared part. All other fields belong to this process.
    pub shared: &'a SharedState,
    pub books: ProcessLedger,
    pub timeslice: Timeslice,
    pub activity: ProcessActivity,
    pub counters: Counters,
    pub sample_period: Tally,
    ring: Ring<4>,
}

impl<'a> Engine<'a> {
    pub fn new(shared: &'a SharedState) -> Self {
        Self {
            shared,
            books: ProcessLedger::default(),
            timeslice: Timeslice::default(),
            activity: ProcessActivity::default(),
            counters: Counters::default(),
            sample_period: Tally::new(DEFAULT_SAMPLE_PERIOD),
            ring: Ring::new(RING_SIZE),
        }
    }

    pub fn set_rate(&self, period: Nanos, kind: Kind) {
        self.sample_period.set(period);
        self.activity.wait_grid.set(if kind == Kind::Sample { period } else { period * WAIT_GRID_PERIODS });
    }

    pub fn ledger(&self) -> Ledger<'_> {
        Ledger::new(self.shared, &self.books)
    }

    /// Counts a sample that the program itself reported, worth one period.
    pub fn record_site(&self, account: &Account, site: Site) {
        let ledger = self.ledger();
        let treatment = ledger.experiment.treatment;
        let hit = ledger.is_active() && treatment.kind == TargetKind::Line && treatment.site == site;
        let saving = hit.then(|| treatment.saving(self.sample_period.get()));
        if let Some(saving) = saving {
            ledger.pay(account, saving);
            self.shared.add_delay(saving);
        }
        self.log_sample(&ledger, site, saving);
    }

    /// Counts a sample. `saving` is what it was credited, if it hit the target.
    pub fn log_sample(&self, ledger: &Ledger, site: Site, saving: Option<Nanos>) {
        self.counters.samples.add(1);
        self.counters.target_hits.add(saving.is_some().into());
        let treatment = ledger.experiment.treatment;
        let packed = u64::from(site.line) << 32
            | (treatment.kind as u64) << 16
            | u64::from(treatment.speedup) << 8
            | u64::from(saving.is_some());
        self.ring.push([site.key, packed, ledger.experiment.id, saving.unwrap_or(0) as u64]);
    }

    pub fn log_settlement(&self, paused: Nanos) {
        self.counters.settlements.add(1);
        self.counters.settled.add(paused);
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.ring.entries().into_iter().map(|(sequence, [key, packed, experiment_id, delay])| Entry {
            sequence,
            site: Site { key, line: (packed >> 32) as u32 },
            target_kind: packed >> 16 & 0xff,
            speedup: (packed >> 8) as u8,
            experiment_id,
            delay: delay as Nanos,
            hit: packed & 1 == 1,
        })
    }

    /// The integers of `Record.snapshot`.
    pub fn figures(&self) -> Vec<(&'static str, i128)> {
        let experiment = self.shared.experiment.get();
        let (counters, threads) = (&self.counters, &self.activity);
        let tallies = [
            ("vclock_credit_ns", &counters.gc_credit),
            ("samples", &counters.samples),
            ("target_hits", &counters.target_hits),
            ("thread_events_started", &counters.threads_started),
            ("thread_events_ready", &counters.threads_ready),
            ("thread_events_resumed", &counters.threads_resumed),
            ("thread_events_suspended", &counters.threads_suspended),
            ("thread_events_exited", &counters.threads_exited),
            ("thread_live_count", &threads.live),
            ("thread_max_live_count", &threads.most_live),
            ("gc_enter_count", &counters.gc_enters),
            ("gc_exit_count", &counters.gc_exits),
            ("gc_pause_ns", &counters.gc_pause),
            ("debt_settlements", &counters.settlements),
            ("debt_settled_ns", &counters.settled),
            ("monitor_ticks", &counters.monitor_ticks),
            ("monitor_signals", &counters.monitor_requests),
            ("monitor_signal_failures", &counters.monitor_requests_missed),
            ("monitor_start_count", &counters.monitor_starts),
            ("monitor_stop_count", &counters.monitor_stops),
        ];
        let head = self.ring.head();
        let mut figures = vec![
            ("global_delay_ns", self.shared.delay().into()),
            ("experiment_id", experiment.id.into()),
            ("target_kind", experiment.treatment.kind as i128),
            ("target_iseq", experiment.treatment.site.key.into()),
            ("target_line", experiment.treatment.site.line.into()),
            ("speedup_pct", experiment.treatment.speedup.into()),
            ("thread_state_running", threads.in_state(ThreadState::Running).into()),
            ("thread_state_ready", threads.in_state(ThreadState::Ready).into()),
            ("thread_state_suspended", threads.in_state(ThreadState::Suspended).into()),
            ("thread_state_dead", threads.in_state(ThreadState::Dead).into()),
            ("record_ring_size", self.ring.size().into()),
            ("record_head", head.into()),
            ("record_dropped", head.saturating_sub(self.ring.size()).into()),
        ];
        figures.extend(tallies.map(|(name, tally)| (name, tally.get().into())));
        figures
    }
}
