//! Adds up the calls of one process by call path, in memory that follows the number of paths.
//!
//! A thread's time goes to the innermost call of the fiber that it is running, so a suspended
//! fiber is billed nothing.

mod cells;

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{FrameId, Node, Profile, Sample, StackId, Stretch};
use crate::{MILLISECOND, Nanos};
use cells::{Cell, Cells, Total};

/// Past this, new paths lose their callers. Counts and self times stay exact.
pub const MOST_PATHS: usize = 2_000_000;
/// Threads past this many are reported as one.
const MOST_THREADS: usize = 255;
/// Calls further apart than this are separate stretches on the timeline.
const GAP: Nanos = MILLISECOND;
const MOST_STRETCHES: usize = 500_000;
const NONE: u32 = u32::MAX;

struct Path {
    parent: u32,
    frame: FrameId,
    /// The child that was called last, which is usually the next one too.
    recent: u32,
    lane: u32,
    time: Nanos,
    calls: u64,
}

/// A thread, or all of those past the limit.
struct Lane {
    thread: u32,
    root: u32,
    stretch: usize,
}

#[derive(Clone, Copy)]
struct Runner {
    lane: u32,
    fiber: u32,
    /// The innermost call of that fiber.
    path: u32,
    billed_until: Nanos,
}

pub struct CallTree {
    paths: Vec<Path>,
    children: FxHashMap<(u32, FrameId), u32>,
    lanes: Vec<Lane>,
    thread: u32,
    current: Runner,
    /// The paths under `current.path`, outermost first.
    callers: Vec<u32>,
    threads: FxHashMap<u32, Runner>,
    /// The callers and the innermost path of each other fiber that has open calls.
    fibers: FxHashMap<u32, (Vec<u32>, u32)>,
    stretches: Vec<Stretch>,
    /// What is in a request, and with slices of time everything, is here and not in `paths`.
    cells: Cells,
    /// False when each thread has a clock of its own.
    clock_is_shared: bool,
    pub range: Range<Nanos>,
    pub now: Nanos,
    pub overflowed: bool,
}

impl CallTree {
    /// Only what happens within `range` is counted.
    pub fn new(clock_is_shared: bool, start: Nanos, range: Range<Nanos>) -> Self {
        let nobody = Path { parent: NONE, frame: FrameId(NONE), recent: 0, lane: NONE, time: 0, calls: 0 };
        Self {
            paths: vec![nobody],
            children: FxHashMap::default(),
            lanes: Vec::new(),
            thread: NONE,
            current: Runner { lane: NONE, fiber: 0, path: 0, billed_until: start },
            callers: Vec::new(),
            threads: FxHashMap::default(),
            fibers: FxHashMap::default(),
            stretches: Vec::new(),
            cells: Cells::default(),
            clock_is_shared,
            range,
            now: start,
            overflowed: false,
        }
    }

    /// Keeps the totals of each slice of time apart.
    pub fn split_time(&mut self) {
        self.cells.split_time();
    }

    /// The thread begins a request or a job, or with its `tags` ends one.
    pub fn mark_unit(&mut self, thread: u32, tags: Option<u32>) {
        let is_current = thread == self.thread && thread != NONE;
        let Some(runner) = if is_current { Some(&self.current) } else { self.threads.get(&thread) }.copied() else {
            return;
        };
        if !is_current {
            self.catch_up(runner);
            self.threads.insert(thread, Runner { billed_until: self.now, ..runner });
        }
        match tags {
            Some(tags) => self.cells.end_unit(runner.fiber, tags),
            None => self.cells.begin_unit(runner.fiber),
        }
    }

    /// Time passes on the current thread.
    #[inline]
    pub fn advance(&mut self, time: Nanos) {
        if time > GAP {
            self.extend_stretch();
        }
        self.now += time;
        self.bill(self.current, self.now - time);
        if time > GAP {
            self.begin_stretch();
        }
    }

    #[inline]
    pub fn call(&mut self, frame: FrameId) {
        let parent = self.current.path;
        let mut path = self.paths[parent as usize].recent;
        if self.paths[path as usize].frame != frame {
            path = self.child(parent, frame);
            self.paths[parent as usize].recent = path;
        }
        match self.range.contains(&self.now) {
            true if self.cells.takes(self.current.fiber) => self.cells.add_call(self.current.fiber, path, self.now),
            is_counted => self.paths[path as usize].calls += u64::from(is_counted),
        }
        self.callers.push(parent);
        self.current.path = path;
    }

    #[inline]
    pub fn leave(&mut self) {
        self.current.path = self.callers.pop().unwrap_or(self.current.path);
    }

    /// The frames of the current fiber's open calls, innermost first.
    pub fn open_calls(&self) -> impl Iterator<Item = FrameId> {
        let paths = std::iter::once(&self.current.path).chain(self.callers.iter().rev());
        paths.take(self.callers.len()).map(|&path| self.paths[path as usize].frame)
    }

    /// A thread of `u32::MAX` visits a fiber without running it.
    pub fn switch(&mut self, thread: u32, fiber: u32) {
        if (thread, fiber) == (self.thread, self.current.fiber) {
            return;
        }
        if !self.callers.is_empty() {
            self.fibers.insert(self.current.fiber, (std::mem::take(&mut self.callers), self.current.path));
        }
        if thread != self.thread {
            self.extend_stretch();
            self.current.billed_until = self.now;
            self.threads.insert(self.thread, self.current);
            self.current = self.threads.remove(&thread).unwrap_or_else(|| self.admit(thread));
            self.thread = thread;
            self.catch_up(self.current);
            self.begin_stretch();
        }
        let root = self.lanes.get(self.current.lane as usize).map_or(0, |lane| lane.root);
        (self.callers, self.current.path) = self.fibers.remove(&fiber).unwrap_or((Vec::new(), root));
        self.current.fiber = fiber;
    }

    /// Calls still open end now. `thread_index` places a thread's number, or `None` for the rest.
    pub fn finish(
        mut self,
        profile: &mut Profile,
        offset: Nanos,
        mut thread_index: impl FnMut(&mut Profile, Option<u32>) -> u32,
    ) {
        self.extend_stretch();
        std::mem::take(&mut self.threads).into_values().for_each(|runner| self.catch_up(runner));
        let number = |lane: &Lane| Some(lane.thread).filter(|thread| *thread != NONE);
        let threads: Vec<_> = self.lanes.iter().map(|lane| thread_index(profile, number(lane))).collect();
        drop(self.children);
        let mut stacks = Vec::with_capacity(self.paths.len());
        for path in &self.paths {
            let node = stacks.get(path.parent as usize).map(|&parent| Node { parent, frame: path.frame, line: 0 });
            stacks.push(node.map_or(StackId::EMPTY, |node| profile.stacks.intern(node)));
        }
        profile.slice = profile.slice.max(self.cells.slice);
        let whole = (0..)
            .zip(&self.paths)
            .map(|(path, it)| (Cell { at: 0, path, tags: 0 }, Total { time: it.time, calls: it.calls }));
        for (Cell { at, path, tags }, Total { time: weight, calls: count }) in whole.chain(self.cells.finish()) {
            let (stack, lane) = (stacks[path as usize], self.paths[path as usize].lane);
            if let Some(&thread) =
                threads.get(lane as usize).filter(|_| stack != StackId::EMPTY && (count > 0 || weight > 0))
            {
                profile.samples.push(Sample {
                    stack,
                    thread,
                    tags,
                    at: offset + at,
                    weight,
                    count,
                    ..Sample::default()
                });
            }
        }
        let place =
            |it: &Stretch| Stretch { thread: threads[it.thread as usize], from: it.from + offset, to: it.to + offset };
        profile.stretches.extend(self.stretches.iter().map(place));
    }

    #[inline]
    fn bill(&mut self, Runner { fiber, path, .. }: Runner, since: Nanos) {
        let time = since.max(self.range.start)..self.now.min(self.range.end);
        match self.cells.takes(fiber) {
            true => self.cells.add_time(fiber, path, time),
            false => self.paths[path as usize].time += (time.end - time.start).max(0),
        }
    }

    /// Bills a thread for the time while others made calls.
    fn catch_up(&mut self, runner: Runner) {
        if self.clock_is_shared && runner.lane != NONE {
            self.bill(runner, runner.billed_until);
        }
    }

    fn admit(&mut self, thread: u32) -> Runner {
        if thread != NONE && self.lanes.len() <= MOST_THREADS {
            let (lane, root) = (self.lanes.len() as u32, self.paths.len() as u32);
            self.paths.push(Path { lane, time: 0, calls: 0, recent: 0, ..self.paths[0] });
            let thread = if self.lanes.len() < MOST_THREADS { thread } else { NONE };
            self.lanes.push(Lane { thread, root, stretch: usize::MAX });
        }
        let lane = if thread == NONE { NONE } else { self.lanes.len() as u32 - 1 };
        Runner { lane, fiber: 0, path: 0, billed_until: self.now }
    }

    fn child(&mut self, mut parent: u32, frame: FrameId) -> u32 {
        let lane = self.paths[parent as usize].lane;
        if self.paths.len() >= MOST_PATHS && !self.children.contains_key(&(parent, frame)) {
            self.overflowed = true;
            parent = self.lanes.get(lane as usize).map_or(0, |lane| lane.root);
        }
        *self.children.entry((parent, frame)).or_insert_with(|| {
            self.paths.push(Path { parent, frame, recent: 0, lane, time: 0, calls: 0 });
            self.paths.len() as u32 - 1
        })
    }

    fn begin_stretch(&mut self) {
        let Some(lane) = self.lanes.get_mut(self.current.lane as usize) else { return };
        let is_apart = self.stretches.get(lane.stretch).is_none_or(|last| self.now - last.to > GAP);
        if is_apart && self.stretches.len() < MOST_STRETCHES {
            lane.stretch = self.stretches.len();
            self.stretches.push(Stretch { thread: self.current.lane, from: self.now, to: self.now });
        }
    }

    fn extend_stretch(&mut self) {
        let lane = self.lanes.get(self.current.lane as usize);
        if let Some(stretch) = lane.and_then(|lane| self.stretches.get_mut(lane.stretch)) {
            stretch.to = self.now;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Thread 1 runs fiber 1 for 10, then fiber 2 for 20. Thread 2 then runs for 40.
    fn times(clock_is_shared: bool, range: Range<Nanos>) -> Vec<(Nanos, u64)> {
        let mut tree = CallTree::new(clock_is_shared, 0, range);
        for (index, (thread, fiber, time)) in [(1, 1, 10), (1, 2, 20), (2, 3, 40)].into_iter().enumerate() {
            tree.switch(thread, fiber);
            tree.call(FrameId(index as u32));
            tree.advance(time);
        }
        let mut profile = Profile::default();
        tree.finish(&mut profile, 0, |_, _| 0);
        profile.samples.iter().map(|sample| (sample.weight, sample.count)).collect()
    }

    #[test]
    fn a_waiting_thread_is_billed_and_a_suspended_fiber_is_not() {
        assert_eq!(times(true, 0..Nanos::MAX), [(10, 1), (60, 1), (40, 1)]);
    }

    #[test]
    fn on_its_own_clock_a_thread_is_billed_only_while_it_runs() {
        assert_eq!(times(false, 0..Nanos::MAX), [(10, 1), (20, 1), (40, 1)]);
    }

    #[test]
    fn a_range_cuts_times_and_counts() {
        assert_eq!(times(true, 15..35), [(20, 0), (5, 1)]);
    }
}
