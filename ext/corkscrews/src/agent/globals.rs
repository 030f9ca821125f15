//! The atomics that any hook, on any thread, may touch with no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::sync::{LazyLock, Once};

use corkscrews_core::Tally;
use corkscrews_core::model::Kind;
use corkscrews_core::recorder::Label;
use corkscrews_core::runtime::activity::ThreadState;
use corkscrews_core::runtime::engine::Engine;

use super::context::Context;
use super::phase::CurrentPhase;
use crate::os::{self, CpuClock, SwitchableState, system};
use crate::vm::{Gvl, Job, RunningThread, Safepoint, Thread, ThreadSlot};

pub(super) const RACTOR_WARNING: &str = "Data is missing: the program used Ractors, and only the main one is recorded. \
    Ruby 3.3 and 3.4 also drop call and GC hooks once a Ractor has been collected.";

pub(super) static SHARED: LazyLock<SwitchableState> =
    LazyLock::new(|| SwitchableState::new().expect("no memory for the profiler's state"));

/// It is made when the extension loads, so no hook or fork meets its lock.
pub static ENGINE: LazyLock<Engine<'static>> = LazyLock::new(|| Engine::new(&SHARED));

pub static PROCESS: Process = Process {
    phase: CurrentPhase::new(),
    contexts: ThreadSlot::new(),
    job: Job::new(),
    running: Running {
        thread: RunningThread::new(),
        label: [const { AtomicU32::new(0) }; 3],
        is_in_unit: AtomicBool::new(false),
        clock: AtomicI32::new(0),
    },
    set_up: Once::new(),
    pid: AtomicU32::new(0),
    forks: AtomicU64::new(0),
    epoch: AtomicU64::new(0),
    epochs: AtomicU64::new(0),
    numbers: AtomicU32::new(0),
    is_causal: AtomicBool::new(false),
    times_turns: AtomicBool::new(false),
    is_requested: AtomicBool::new(false),
    is_monitor_asleep: AtomicBool::new(false),
    saw_ractor: AtomicBool::new(false),
    until_next_allocation: Tally::new(0),
    loop_tick_at: Tally::new(0),
    loop_body: Tally::new(0),
    forked_at: Tally::new(0),
};

pub struct Process {
    pub(super) phase: CurrentPhase,
    pub contexts: ThreadSlot<Context>,
    pub(super) job: Job,
    pub(super) running: Running,
    /// Of the handlers for forks and for the VM's end.
    pub(super) set_up: Once,
    pub(super) pid: AtomicU32,
    /// Differs between a process and its children.
    pub(super) forks: AtomicU64,
    /// Which attachment of this process follows threads, or 0.
    epoch: AtomicU64,
    epochs: AtomicU64,
    numbers: AtomicU32,
    is_causal: AtomicBool,
    times_turns: AtomicBool,
    /// The monitor has asked for a job that the VM has not run yet.
    pub(super) is_requested: AtomicBool,
    pub(super) is_monitor_asleep: AtomicBool,
    pub(super) saw_ractor: AtomicBool,
    pub(super) until_next_allocation: Tally,
    /// When the monitor asked for the line of a loop, or 0.
    pub(super) loop_tick_at: Tally,
    /// The instructions that the job then came in, or 0.
    pub(super) loop_body: Tally,
    /// When the last fork began, which a child finds here too.
    pub(super) forked_at: Tally,
}

/// The holder of the GVL, for the monitor, which may not touch a thread's own context.
pub(super) struct Running {
    pub thread: RunningThread,
    label: [AtomicU32; 3],
    pub is_in_unit: AtomicBool,
    clock: AtomicI32,
}

impl Running {
    /// On the thread itself.
    pub fn set(&self, thread: Thread, context: &Context) {
        self.relabel(context);
        self.clock.store(system().cpu_clock_of_calling_thread().0, Relaxed);
        self.thread.set(thread);
    }

    pub fn relabel(&self, context: &Context) {
        let Label { thread, tags, query } = context.label();
        self.label.iter().zip([thread, tags, query]).for_each(|(word, value)| word.store(value, Relaxed));
        self.is_in_unit.store(context.units.get() > 0, Relaxed);
    }

    pub fn label(&self) -> Label {
        let [thread, tags, query] = self.label.each_ref().map(|word| word.load(Relaxed));
        Label { thread, tags, query }
    }

    pub fn clock(&self) -> CpuClock {
        CpuClock(self.clock.load(Relaxed))
    }
}

impl Process {
    #[inline]
    pub fn follows_threads(&self) -> bool {
        self.epoch.load(Relaxed) != 0
    }

    pub fn is_causal(&self) -> bool {
        self.follows_threads() && self.is_causal.load(Relaxed)
    }

    /// Turns with the GVL, and the collector's pauses. A recording with no samples only tells whose objects are whose.
    pub(super) fn times_turns(&self) -> bool {
        self.follows_threads() && self.times_turns.load(Relaxed)
    }

    pub(super) fn follows(&self, context: &Context) -> bool {
        let epoch = self.epoch.load(Acquire);
        epoch != 0 && context.epoch.load(Acquire) == epoch
    }

    pub fn context_of<'a>(&self, thread: Thread<'a>) -> Option<&'a Context> {
        self.contexts.get(thread).filter(|context| self.follows(context))
    }

    pub fn current<'a>(&self, gvl: &'a Gvl) -> Option<&'a Context> {
        self.context_of(Thread::current(gvl))
    }

    /// Threads are numbered afresh, as each is followed.
    pub(super) fn begin_epoch(&self, kind: Kind) {
        self.numbers.store(0, Relaxed);
        self.is_causal.store(kind == Kind::Causal, Relaxed);
        self.times_turns.store(kind.takes_samples(), Relaxed);
        self.epoch.store(self.epochs.fetch_add(1, Relaxed) + 1, Release);
    }

    /// Every hook becomes a no-op. Safe in a fork handler.
    pub(super) fn end_epoch(&self) {
        self.epoch.store(0, Release);
        self.running.thread.clear();
    }

    /// Threads and fibers share these numbers.
    pub(super) fn next_number(&self) -> u32 {
        self.numbers.fetch_add(1, Relaxed)
    }

    /// The thread of `context`, or its fiber that is running.
    pub(super) fn actor(&self, context: &Context) -> u32 {
        context.turn.actor(|| self.next_number())
    }

    /// A running thread must be the caller.
    pub(super) fn follow(&self, at: Safepoint, thread: Thread, phase: ThreadState) -> Result<(), magnus::Error> {
        let (context, now) = (self.contexts.get_or_create(at, thread)?, os::now());
        if !self.follows(context) {
            context.number.store(self.next_number(), Relaxed);
            context.cycles.forget();
            context.tags.store(0, Relaxed);
            context.open_queries.take();
            context.clear_counts();
            [&context.units, &context.namings].iter().for_each(|tally| tally.set(0));
            context.turn.start(context.number(), now);
            context.activity.cpu.start(if phase == ThreadState::Running { os::thread_cpu() } else { 0 }, now);
            ENGINE.ledger().open(&context.account);
            if phase == ThreadState::Running {
                self.running.set(thread, context);
            }
            if self.times_turns() {
                ENGINE.activity.admit(&context.activity, phase, now);
            }
            context.epoch.store(self.epoch.load(Relaxed), Release);
        }
        Ok(())
    }

    pub(super) fn request_job(&self) {
        ENGINE.counters.monitor_requests.add(1);
        ENGINE.counters.monitor_requests_missed.add(self.is_requested.swap(true, Relaxed).into());
        self.job.trigger();
    }
}
