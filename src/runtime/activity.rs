//! What each thread is doing, and the time that no sample accounts for yet.
//!
//! Running time is sampled: each tick of the monitor gives the time since the last tick to whoever
//! holds the GVL. Giving a thread its own time since its last sample would be biased against the
//! lines that follow a wait. Waits are measured, by the thread events around them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use super::cpu::CpuMeter;
use super::unsampled::Unsampled;
use crate::Nanos;
use crate::Tally;

const INTERRUPTED: Nanos = -1;
/// A shorter wait is a system call that did not block, and is not counted as a wait of its own.
const SHORTEST_COUNTED_WAIT: Nanos = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadState {
    Running,
    Ready,
    Suspended,
    Dead,
}

#[derive(Default)]
pub struct ThreadActivity {
    phase: AtomicU8,
    since: Tally,
    woken_by_peer: AtomicBool,
    waiting: Tally,
    waits: Tally,
    queued: Tally,
    pub cpu: CpuMeter,
}

impl ThreadActivity {
    /// When its phase began.
    pub fn since(&self) -> Nanos {
        self.since.get()
    }

    pub fn phase(&self) -> ThreadState {
        [ThreadState::Running, ThreadState::Ready, ThreadState::Suspended, ThreadState::Dead]
            [self.phase.load(Relaxed) as usize]
    }
}

#[derive(Default)]
pub struct ProcessActivity {
    /// How many threads are in each state, as two parts: the changes made with the GVL, and those made without.
    phases: [[Tally; 4]; 2],
    pub live: Tally,
    pub most_live: Tally,
    /// Waits shorter than this are sampled, on a grid of this step.
    pub wait_grid: Tally,
    /// When the GVL's holder began to work, 0 while nobody does, or `INTERRUPTED`.
    working_since: Tally,
    last_tick: Tally,
    /// When the collector's pause began, or 0.
    pub collecting_since: Tally,
    /// Ticks that fell in that pause.
    pub collecting: Tally,
    /// Ticks whose stack could not be copied, which the GVL's holder has to capture itself.
    pub running: Tally,
}

impl ProcessActivity {
    pub fn in_state(&self, phase: ThreadState) -> i64 {
        self.phases.iter().map(|part| part[phase as usize].get()).sum()
    }

    /// Forgets all threads, for a new recording.
    pub fn reset(&self, now: Nanos) {
        self.last_tick.set(now);
        let others = [&self.live, &self.working_since, &self.collecting_since];
        let unsampled = [&self.collecting, &self.running];
        self.phases.iter().flatten().chain(others).chain(unsampled).for_each(|tally| tally.set(0));
    }

    pub fn admit(&self, thread: &ThreadActivity, phase: ThreadState, now: Nanos) {
        for tally in [&thread.waiting, &thread.waits, &thread.queued] {
            tally.set(0);
        }
        thread.phase.store(phase as u8, Relaxed);
        thread.since.set(now);
        self.phases[0][phase as usize].add_alone(1);
        self.most_live.raise_to(self.live.add(1));
        if phase == ThreadState::Running {
            self.working_since.set(now);
        }
    }

    pub fn suspend(&self, thread: &ThreadActivity, now: Nanos) {
        self.working_since.set(0);
        self.shift(thread, ThreadState::Suspended, now);
    }

    /// `own_pause` is a wait that the profiler caused, which is no part of the program.
    pub fn ready(&self, thread: &ThreadActivity, now: Nanos, woken_by_peer: bool, own_pause: bool) {
        let since = self.shift(thread, ThreadState::Ready, now);
        if !own_pause {
            let (weight, waits) = self.weigh_wait(since, now);
            thread.waiting.set(thread.waiting.get() + weight);
            thread.waits.set(thread.waits.get() + waits);
            thread.woken_by_peer.store(woken_by_peer, Relaxed);
        }
    }

    /// True when the thread has time to account for.
    pub fn resume(&self, thread: &ThreadActivity, now: Nanos) -> bool {
        let since = self.shift(thread, ThreadState::Running, now);
        thread.queued.set(thread.queued.get() + self.weigh(since, now));
        self.working_since.set(now);
        thread.waiting.get() + thread.queued.get() > 0
    }

    pub fn exit(&self, thread: &ThreadActivity, now: Nanos) {
        self.shift(thread, ThreadState::Dead, now);
        self.live.add(-1);
    }

    /// Runs the profiler's own work or pause, which returns the time at its end. Ticks meanwhile
    /// count for nothing, and ask for no sample: a job that is always asked for again never ends.
    pub fn interrupt(&self, work: impl FnOnce() -> Nanos) {
        self.working_since.set(INTERRUPTED);
        self.working_since.set(work());
    }

    pub fn is_idle(&self) -> bool {
        self.working_since.get() == 0
    }

    /// The time since the last tick, for the thread at work, and when its turn began. `None` if
    /// there is no such thread.
    pub fn tick(&self, now: Nanos, period: Nanos) -> Option<(Nanos, Nanos)> {
        let (since, elapsed) = (self.working_since.get(), (now - self.last_tick.swap(now)).max(0));
        // A tick that comes very late must not stand for time before this thread's turn.
        (since > 0).then(|| (elapsed.min((now - since).max(0) + 2 * period), since))
    }

    /// After the monitor has slept through an idle time: its next tick counts from `at`.
    pub fn restart_ticks(&self, at: Nanos) {
        self.last_tick.set(at);
    }

    /// The waits of the thread that holds the GVL.
    pub fn take_unsampled(&self, thread: &ThreadActivity) -> Unsampled {
        Unsampled {
            waiting: thread.waiting.take(),
            waits: thread.waits.take() as u32,
            woken_by_peer: thread.woken_by_peer.load(Relaxed),
            queued: thread.queued.take(),
            ..Unsampled::default()
        }
    }

    /// For the holder of the GVL: the time of another thread, with its wait so far if that has
    /// lasted `least`.
    pub fn take_from_waiter(&self, thread: &ThreadActivity, now: Nanos, least: Nanos) -> Option<Unsampled> {
        let (since, phase) = (thread.since.get(), thread.phase());
        (now - since >= least && thread.since.replace(since, now)).then(|| {
            thread.cpu.add_time_away(now - since);
            let (waited, queued) = if phase == ThreadState::Ready { (0, now - since) } else { (now - since, 0) };
            Unsampled {
                waiting: thread.waiting.take() + waited,
                waits: thread.waits.take() as u32,
                woken_by_peer: phase == ThreadState::Ready && thread.woken_by_peer.load(Relaxed),
                queued: thread.queued.take() + queued,
                ..Unsampled::default()
            }
        })
    }

    /// The weight of a wait, and how many like it that stands for.
    pub fn weigh_wait(&self, from: Nanos, to: Nanos) -> (Nanos, i64) {
        let (weight, length) = (self.weigh(from, to), to - from);
        (weight, if length < SHORTEST_COUNTED_WAIT { 0 } else { (weight + length / 2) / length })
    }

    /// Returns when the phase that ends began. A thread gets ready without the GVL, and has it for each other change.
    #[inline(always)]
    fn shift(&self, thread: &ThreadActivity, phase: ThreadState, now: Nanos) -> Nanos {
        let (left, has_gvl) = (thread.phase(), phase != ThreadState::Ready);
        let since = if has_gvl { thread.since.swap_alone(now) } else { thread.since.swap(now) };
        if left != ThreadState::Running {
            thread.cpu.add_time_away(now - since);
        }
        for (phase, change) in [(left as usize, -1), (phase as usize, 1)] {
            if has_gvl {
                self.phases[0][phase].add_alone(change)
            } else {
                self.phases[1][phase].add(change)
            };
        }
        thread.phase.store(phase as u8, Relaxed);
        since
    }

    /// A long wait counts in full. A short one counts as a whole step if it crosses the grid, which
    /// is right on average and spares most of them a stack walk.
    fn weigh(&self, from: Nanos, to: Nanos) -> Nanos {
        let grid = self.wait_grid.get().max(1);
        if to - from >= grid { to - from } else { grid * Nanos::from(to.rem_euclid(grid) < to - from) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_thread(grid: Nanos) -> (ProcessActivity, ThreadActivity) {
        let (process, thread) = (ProcessActivity::default(), ThreadActivity::default());
        process.wait_grid.set(grid);
        process.admit(&thread, ThreadState::Running, 1);
        (process, thread)
    }

    fn counts(process: &ProcessActivity) -> [i64; 4] {
        [ThreadState::Running, ThreadState::Ready, ThreadState::Suspended, ThreadState::Dead]
            .map(|it| process.in_state(it))
    }

    #[test]
    fn a_long_c_call_gets_every_tick_and_a_wait_none() {
        let (process, thread) = one_thread(10);
        (1..=30).for_each(|tick| assert_eq!(process.tick(tick * 10, 10), Some((10, 1))));
        process.suspend(&thread, 300);
        assert_eq!(process.tick(310, 10), None);
        process.ready(&thread, 345, true, false);
        assert!(process.resume(&thread, 360));
        let expected = Unsampled { waiting: 45, waits: 0, woken_by_peer: true, queued: 15, ..Unsampled::default() };
        assert_eq!(process.take_unsampled(&thread), expected);
        assert_eq!(process.take_unsampled(&thread).total(), 0);
    }

    #[test]
    fn short_waits_add_up_to_their_length() {
        let (process, thread) = one_thread(100);
        for start in (0..700).map(|index| 1000 + index * 37) {
            process.suspend(&thread, start);
            process.ready(&thread, start + 10, false, false);
            process.resume(&thread, start + 10);
        }
        assert_eq!(process.take_unsampled(&thread).waiting, 7000);
    }

    #[test]
    fn threads_are_counted_by_phase() {
        let (process, thread) = one_thread(10);
        process.suspend(&thread, 5);
        process.suspend(&thread, 6);
        assert_eq!(counts(&process), [0, 0, 1, 0]);
        process.exit(&thread, 7);
        assert_eq!(counts(&process), [0, 0, 0, 1]);
        assert_eq!((process.live.get(), process.most_live.get()), (0, 1));
    }
}
