//! Plays a graph: a GVL for each process, first in and first out, and cores that all of them share.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use super::graph::{Graph, Step, rate};
use crate::Nanos;
use crate::model::tuning::TIME_SLICE;
use crate::replay::machine::wait_ends;
use crate::replay::places::Speedups;

#[derive(Clone, Copy, Default)]
pub struct Rules<'a> {
    pub speedups: Speedups<'a>,
    pub keeps_pauses: bool,
    pub skips_guesses: bool,
    /// Whether to find the critical path.
    pub traces: bool,
}

pub struct Outcome {
    pub length: Nanos,
    pub serial: Nanos,
    /// In order: an actor, some of its steps, and when it took them.
    pub path: Vec<(usize, Range<usize>, Range<Nanos>)>,
}

#[derive(Clone, Default)]
struct Actor {
    next: usize,
    has_gvl: bool,
    /// What the end of its time slice left of a step.
    unfinished: Option<Nanos>,
    slice_used: Nanos,
    /// A tick stands for more time than a short turn has, so the rest comes off the next.
    unspent_saving: Nanos,
    sent_at: Nanos,
    is_active: bool,
    /// Each time that a signal held it up: the step after, when, and the signal.
    held_up: Vec<(usize, Nanos, u32)>,
    /// The job whose worker it had to wait for, and until when.
    hired_after: Option<(usize, Nanos)>,
}

#[derive(Clone, Default)]
struct Signal {
    /// When, by whom and at which step.
    sent: Option<(Nanos, usize, usize)>,
    waiting: Vec<usize>,
}

struct Machine<'a> {
    graph: &'a Graph,
    rules: Rules<'a>,
    cores: usize,
    now: Nanos,
    /// What one core's worth of work would have come to by now, shared as the cores were.
    worked: Nanos,
    actors: Vec<Actor>,
    signals: Vec<Signal>,
    /// For each process: whether its GVL is held, and who queues for it.
    gvls: Vec<(bool, VecDeque<usize>)>,
    /// For each pool: how many of its workers are free, and who waits for one.
    pools: Vec<(usize, VecDeque<usize>)>,
    /// By the work at which each is done, and by the time.
    at_work: BinaryHeap<Reverse<(Nanos, usize)>>,
    asleep: BinaryHeap<Reverse<(Nanos, usize)>>,
    due: VecDeque<usize>,
    active: usize,
    serial: Nanos,
}

/// `None` if the end never comes.
pub fn play(graph: &Graph, cores: usize, rules: Rules) -> Option<Outcome> {
    let (now, worked, at_work, asleep, active, serial) = Default::default();
    let (actors, signals) =
        (vec![Actor::default(); graph.actors.len()], vec![Signal::default(); graph.signals as usize]);
    let (gvls, due) = (vec![(false, VecDeque::new()); graph.processes], (0..actors.len()).collect());
    let pools = vec![(0, VecDeque::new()); graph.pools];
    let mut it = Machine {
        graph,
        rules,
        cores,
        now,
        worked,
        actors,
        signals,
        gvls,
        pools,
        at_work,
        asleep,
        due,
        active,
        serial,
    };
    loop {
        while let Some(actor) = it.due.pop_front() {
            it.go_on(actor);
        }
        if let Some((length, ..)) = it.signals[graph.end as usize].sent {
            return Some(Outcome {
                length,
                serial: it.serial,
                path: if rules.traces { it.path() } else { Vec::new() },
            });
        }
        it.pass_time()?;
    }
}

impl Machine<'_> {
    fn pass_time(&mut self) -> Option<()> {
        let rate = rate(self.at_work.len(), self.cores);
        let finish =
            self.at_work.peek().map(|Reverse((work, _))| self.now + ((work - self.worked) as f64 / rate) as Nanos);
        let alarm = self.asleep.peek().map(|Reverse((at, _))| *at);
        let (began, is_alarm) = (self.now, alarm.is_some_and(|at| finish.is_none_or(|finish| at < finish)));
        let Reverse((when, actor)) = if is_alarm { self.asleep.pop() } else { self.at_work.pop() }?;
        self.now = if is_alarm { when } else { finish? }.max(began);
        self.worked =
            if is_alarm { self.worked + ((self.now - began) as f64 * rate) as Nanos } else { when.max(self.worked) };
        self.serial += if self.active <= 1 { self.now - began } else { 0 };
        self.set_active(actor, false);
        self.due.push_back(actor);
        Some(())
    }

    /// Takes the actor's steps until one takes time.
    fn go_on(&mut self, index: usize) {
        loop {
            let Some(&step) = self.graph.actors[index].steps.get(self.actors[index].next) else {
                return self.release(index);
            };
            let goes_on = match step {
                Step::Pause { .. } if !self.rules.keeps_pauses => true,
                Step::Run { .. } | Step::Pause { keeps_gvl: true, .. } if !self.acquire(index) => return,
                Step::Run { work, .. } => return self.run(index, work, step.places()),
                Step::Pause { length, keeps_gvl: true } => {
                    self.asleep.push(Reverse((self.now + length, index)));
                    false
                }
                Step::Pause { length, .. } | Step::Idle(length) => self.sleep(index, self.now + length),
                Step::Native { work, place } => {
                    self.release(index);
                    self.work(index, work * Nanos::from(100 - self.rules.speedups.at(place)) / 100);
                    false
                }
                Step::Wait { length, place, since_send } => {
                    let (speedup, reply) =
                        (self.rules.speedups.at(place), since_send.map(|it| (self.actors[index].sent_at, it)));
                    self.set_active(index, speedup < 100);
                    speedup == 100 || self.sleep(index, wait_ends(self.now, length, reply, speedup))
                }
                Step::Await { is_guess: true, .. } if self.rules.skips_guesses => true,
                Step::Await { signal, lag, .. } => match self.signals[signal as usize].sent {
                    Some((at, ..)) if at + lag < self.now => true,
                    Some((at, ..)) => {
                        let actor = &mut self.actors[index];
                        actor.held_up.extend(self.rules.traces.then_some((actor.next + 1, at, signal)));
                        at + lag == self.now || self.sleep(index, at + lag)
                    }
                    None => {
                        self.signals[signal as usize].waiting.push(index);
                        return self.release(index);
                    }
                },
                Step::Signal(signal) => {
                    let signal = &mut self.signals[signal as usize];
                    signal.sent = Some((self.now, index, self.actors[index].next));
                    self.due.extend(signal.waiting.drain(..));
                    true
                }
                Step::Take { .. } => true,
                Step::Hire(pool) => {
                    let (free, waiting) = &mut self.pools[pool as usize];
                    let Some(left) = free.checked_sub(1) else {
                        waiting.push_back(index);
                        return self.release(index);
                    };
                    *free = left;
                    true
                }
                Step::Dismiss(pool) => {
                    let (free, waiting) = &mut self.pools[pool as usize];
                    *free += 1;
                    if let Some(next) = waiting.pop_front() {
                        self.hand_over(index, next);
                    }
                    true
                }
                Step::Send => {
                    self.actors[index].sent_at = self.now;
                    true
                }
            };
            self.actors[index].next += 1;
            if !goes_on {
                return;
            }
        }
    }

    /// It has the GVL.
    fn run(&mut self, index: usize, work: Nanos, ticks: Range<usize>) {
        let is_contended = !self.gvls[self.graph.actors[index].process].1.is_empty();
        if is_contended && self.actors[index].slice_used >= TIME_SLICE {
            self.release(index);
            return self.due.push_back(index);
        }
        let actor = &mut self.actors[index];
        let left = actor.unfinished.take().unwrap_or_else(|| {
            let saving = self.rules.speedups.saving(ticks);
            let saved = (actor.unspent_saving + saving).min(work);
            actor.unspent_saving += saving - saved;
            work - saved
        });
        // A thread that comes to queue meanwhile is noticed within a fifth of a slice.
        let part = left.min(TIME_SLICE / 5);
        actor.unfinished = (part < left).then_some(left - part);
        actor.next += usize::from(part == left);
        actor.slice_used = if is_contended { actor.slice_used + part } else { part / 2 };
        self.work(index, part);
    }

    fn work(&mut self, index: usize, work: Nanos) {
        self.set_active(index, true);
        self.at_work.push(Reverse((self.worked + work, index)));
    }

    /// Always false, as the actor does not go on.
    fn sleep(&mut self, index: usize, until: Nanos) -> bool {
        self.release(index);
        self.asleep.push(Reverse((until, index)));
        false
    }

    /// False if it has to queue.
    fn acquire(&mut self, index: usize) -> bool {
        let ((is_held, queue), actor) = (&mut self.gvls[self.graph.actors[index].process], &mut self.actors[index]);
        if !actor.has_gvl && std::mem::replace(is_held, true) {
            queue.push_back(index);
            return false;
        }
        actor.has_gvl = true;
        true
    }

    fn release(&mut self, index: usize) {
        self.actors[index].slice_used = 0;
        if std::mem::take(&mut self.actors[index].has_gvl) {
            let (is_held, queue) = &mut self.gvls[self.graph.actors[index].process];
            let next = queue.pop_front();
            *is_held = next.is_some();
            next.into_iter().for_each(|next| self.actors[next].has_gvl = true);
            self.due.extend(next);
        }
    }

    /// A job follows the one before on the same thread, which keeps the GVL.
    fn hand_over(&mut self, from: usize, to: usize) {
        let [one, other] = [from, to].map(|it| &self.graph.actors[it]);
        if one.process == other.process && self.actors[from].next + 1 == one.steps.len() {
            let before = std::mem::take(&mut self.actors[from].has_gvl);
            (self.actors[to].has_gvl, self.actors[to].slice_used) = (before, self.actors[from].slice_used);
        }
        self.actors[to].hired_after = self.rules.traces.then_some((from, self.now));
        self.due.push_front(to);
    }

    fn set_active(&mut self, index: usize, is_active: bool) {
        let was_active = std::mem::replace(&mut self.actors[index].is_active, is_active);
        self.active = self.active + usize::from(is_active) - usize::from(was_active);
    }

    /// Back from the end, through each signal that somebody had to wait for.
    fn path(&self) -> Vec<(usize, Range<usize>, Range<Nanos>)> {
        let sender = |signal: u32| self.signals[signal as usize].sent;
        let (mut path, mut cause) = (Vec::new(), sender(self.graph.end));
        while let Some((at, actor, step)) = cause.filter(|_| path.len() <= self.signals.len() + self.actors.len()) {
            let Actor { held_up, hired_after, .. } = &self.actors[actor];
            let last = held_up[..held_up.partition_point(|it| it.0 <= step)].last();
            let hired = hired_after.filter(|(_, since)| *since <= at && last.is_none_or(|it| it.1 <= *since));
            let (first, since) = hired.map(|it| (0, it.1)).or(last.map(|it| (it.0, it.1))).unwrap_or_default();
            path.push((actor, first..step, since..at));
            let job_before = hired.map(|(job, since)| (since, job, self.graph.actors[job].steps.len()));
            cause = job_before.or_else(|| sender(last?.2));
        }
        path.reverse();
        path
    }
}
