//! One process under the GVL's rules: first in, first out, with a time slice.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::places::Speedups;
use super::script::{Gaps, Step};
use crate::model::tuning::TIME_SLICE;
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// Gives actors their steps, and hears of their marks.
pub trait Steps<'a> {
    /// The actor has no step left. Returns more, and when it may begin them.
    fn next(&mut self, actor: usize, now: Nanos) -> Option<(&'a [Step], Nanos)>;
    /// For a visit, and each end of a span.
    fn mark(&mut self, actor: usize, step: &Step, now: Nanos);
    fn is_over(&self) -> bool;
}

#[derive(Clone, Default)]
struct Actor<'a> {
    steps: &'a [Step],
    /// What a preemption left of its first step.
    unfinished: Option<Nanos>,
    /// A tick stands for more time than a short turn has, so the rest comes off the next.
    unspent_saving: Nanos,
    sent_at: Nanos,
}

#[derive(Clone, Copy)]
enum Signal {
    Unsent,
    Awaited { actor: usize, lag: Nanos },
    Sent(Nanos),
}

pub struct Machine<'a> {
    pub gaps: Gaps,
    pub speedups: Speedups<'a>,
    /// How many signals link the actors. With none, each wait for a peer keeps its recorded length.
    pub signals: u32,
    /// Added to each turn that follows another actor's, for the caches that it finds cold.
    pub switch_cost: Nanos,
    /// Taken off each recorded turn, which holds about that much of the same.
    pub recorded_switch_cost: Nanos,
    /// Of each resource. With `None`, nobody waits for it.
    pub capacities: &'a [Option<usize>],
}

struct State<'a> {
    actors: Vec<Actor<'a>>,
    /// By when each is ready, which is the GVL's own order.
    queue: BinaryHeap<Reverse<(Nanos, usize)>>,
    signals: Vec<Signal>,
    /// For each resource, how much of it is free, and who waits.
    resources: Vec<(usize, VecDeque<usize>)>,
    now: Nanos,
}

impl<'a> Machine<'a> {
    /// Returns the time for which the GVL was held, and when the last turn ended.
    pub fn play(&self, actors: usize, source: &mut impl Steps<'a>) -> (Nanos, Nanos) {
        let signals = vec![Signal::Unsent; self.signals as usize];
        let resources = self.capacities.iter().map(|it| (it.unwrap_or(usize::MAX / 2), VecDeque::new())).collect();
        let mut state =
            State { actors: vec![Actor::default(); actors], queue: BinaryHeap::new(), signals, resources, now: 0 };
        for actor in 0..actors {
            if let Some((steps, at)) = source.next(actor, 0) {
                state.actors[actor].steps = steps;
                // Its first wait is over before it first asks for the GVL.
                let ready = self.wait(&mut state, actor, at).unwrap_or(Some(at));
                state.queue.extend(ready.map(|ready| Reverse((ready, actor))));
            }
        }
        let (mut held, mut last_actor) = (0, usize::MAX);
        while let Some(Reverse((ready, actor))) = state.queue.pop().filter(|_| !source.is_over()) {
            state.now = if ready < state.now { state.now + self.gaps.handoff } else { ready + self.gaps.pickup };
            let began = state.now;
            if std::mem::replace(&mut last_actor, actor) != actor {
                state.now += self.switch_cost;
            }
            let ready = self.take_turn(&mut state, actor, source);
            state.queue.extend(ready.map(|ready| Reverse((ready, actor))));
            held += state.now - began;
        }
        (held, state.now)
    }

    /// Returns when the actor is ready again, unless that is for another to say, or never.
    fn take_turn(&self, state: &mut State<'a>, index: usize, source: &mut impl Steps<'a>) -> Option<Nanos> {
        let began = state.now;
        loop {
            let actor = &mut state.actors[index];
            let Some(step) = actor.steps.first() else {
                let at;
                (actor.steps, at) = source.next(index, state.now)?;
                if at > state.now {
                    return Some(at);
                }
                continue;
            };
            match *step {
                Step::Run { length, first_tick, ticks } => {
                    let length =
                        actor.unfinished.take().unwrap_or_else(|| self.shorten(actor, length, first_tick, ticks));
                    let waiting_since = state.queue.peek().map(|Reverse((ready, _))| began.max(*ready));
                    if let Some(limit) = waiting_since.map(|it| it + TIME_SLICE).filter(|it| state.now + length > *it) {
                        let ran = (limit - state.now).max(0);
                        (actor.unfinished, state.now) = (Some(length - ran), state.now + ran);
                        return Some(state.now);
                    }
                    state.now += length;
                }
                Step::Wait { .. } | Step::Await { .. } => match self.wait(state, index, state.now) {
                    Some(ready) => return ready,
                    None => continue,
                },
                Step::Signal(signal) => {
                    let before =
                        state.signals.get_mut(signal as usize).map(|it| std::mem::replace(it, Signal::Sent(state.now)));
                    if let Some(Signal::Awaited { actor, lag }) = before {
                        state.queue.push(Reverse((state.now + lag, actor)));
                    }
                }
                Step::Take(resource) => {
                    let (free, waiting) = &mut state.resources[resource as usize];
                    let Some(left) = free.checked_sub(1) else {
                        waiting.push_back(index);
                        actor.steps = &actor.steps[1..];
                        return None;
                    };
                    *free = left;
                }
                Step::Give(resource) => {
                    let (free, waiting) = &mut state.resources[resource as usize];
                    match waiting.pop_front() {
                        Some(next) => state.queue.push(Reverse((state.now, next))),
                        None => *free += 1,
                    }
                }
                Step::Send => actor.sent_at = state.now,
                Step::Query => {}
                Step::BeginSpan(_) | Step::EndSpan { .. } | Step::Visit { .. } => source.mark(index, step, state.now),
            }
            let actor = &mut state.actors[index];
            actor.steps = &actor.steps[1..];
        }
    }

    /// Takes the actor's first step if that is a wait. `None` if it keeps the GVL.
    fn wait(&self, state: &mut State<'a>, index: usize, now: Nanos) -> Option<Option<Nanos>> {
        let actor = &mut state.actors[index];
        let (step, rest) =
            actor.steps.split_first().filter(|it| matches!(it.0, Step::Wait { .. } | Step::Await { .. }))?;
        actor.steps = rest;
        actor.unspent_saving += self.recorded_switch_cost;
        match *step {
            Step::Wait { length, place, since_send } => {
                let speedup = self.speedups.at(place);
                (speedup < 100).then(|| Some(wait_ends(now, length, since_send.map(|it| (actor.sent_at, it)), speedup)))
            }
            Step::Await { signal, lag, .. } if self.signals > 0 => match state.signals[signal as usize] {
                Signal::Sent(at) => (at + lag > now).then_some(Some(at + lag)),
                _ => {
                    state.signals[signal as usize] = Signal::Awaited { actor: index, lag };
                    Some(None)
                }
            },
            Step::Await { length, .. } => (length > 0).then_some(Some(now + length)),
            _ => None,
        }
    }

    fn shorten(&self, actor: &mut Actor, length: Nanos, first_tick: u32, ticks: u32) -> Nanos {
        actor.unspent_saving += self.speedups.saving(first_tick as usize..(first_tick + ticks) as usize);
        let saved = actor.unspent_saving.min(length);
        actor.unspent_saving -= saved;
        length - saved
    }
}

/// For a reply, `reply` has when its request was sent, and how long after that it came.
pub fn wait_ends(now: Nanos, length: Nanos, reply: Option<(Nanos, u32)>, speedup: u8) -> Nanos {
    /// What a read takes that finds its data there.
    const BARE_READ: Nanos = 20 * MICROSECOND;
    let left = |time: Nanos| time * Nanos::from(100 - speedup.min(100)) / 100;
    reply.map_or(now + left(length), |(sent, delay)| (now + length.min(BARE_READ)).max(sent + left(delay.into())))
}

/// The steps of a thread that only shares the GVL with those that are measured, over and over.
pub struct Background {
    rounds_left: u32,
    /// From its last step to the end of its stretch.
    rest: Nanos,
}

impl Background {
    const MOST_ROUNDS: u32 = 64;

    /// A thread that was only just preempted as its stretch ended had no rest.
    pub fn new(rest: Nanos) -> Self {
        Self { rounds_left: Self::MOST_ROUNDS, rest: if rest < MILLISECOND { 0 } else { rest } }
    }

    /// When its next round begins.
    pub fn next_round(&mut self, now: Nanos) -> Option<Nanos> {
        self.rounds_left = self.rounds_left.checked_sub(1)?;
        Some(if self.rounds_left + 1 == Self::MOST_ROUNDS { now } else { now + self.rest })
    }
}
