//! The steps of one recorded process's threads and fibers.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::graph::{Actor, Crowding, Graph, Step};
use crate::model::schedule::{Link, Marked, ProcessSchedule, Turn};
use crate::model::{Frame, StackId, Stacks, State};
use crate::replay::Place;
use crate::replay::exchanges::Exchanges;
use crate::replay::script::{is_preemption, waker};
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// How long a woken thread takes to notice.
pub const WAKE_UP: Nanos = 50 * MICROSECOND;

const LATEST_WAKE_UP: Nanos = 20 * MILLISECOND;

/// One recorded process within a run, and what ties its turns to others'.
pub struct Timeline<'a> {
    pub schedule: &'a ProcessSchedule,
    pub turns: &'a [Turn],
    /// For each turn, the same actor's before.
    pub before: Vec<Option<usize>>,
    /// A step to take in a turn, and when.
    cuts: Vec<(usize, Nanos, Step)>,
    /// What takes the place of the wait before a turn.
    pub waits: FxHashMap<usize, Vec<Step>>,
    /// For each thread that has ended, the signal of that, and when.
    pub endings: FxHashMap<u32, (u32, Nanos)>,
    replies: Vec<Option<Nanos>>,
}

impl<'a> Timeline<'a> {
    pub fn new(schedule: &'a ProcessSchedule, within: &Range<Nanos>, stacks: &Stacks, graph: &mut Graph) -> Self {
        let turns = &schedule.turns[..schedule.turns.partition_point(|turn| turn.began < within.end)];
        let mut last = FxHashMap::default();
        let before = turns.iter().enumerate().map(|(index, turn)| last.insert(turn.actor, index)).collect();
        let Exchanges { sends, replies } = Exchanges::of(turns, &schedule.marks, stacks);
        let (cuts, waits, endings) = Default::default();
        let mut it = Self { schedule, turns, before, cuts, waits, endings, replies };
        sends.into_iter().for_each(|at| it.cut_at(at, Step::Send));
        it.follow_links(graph);
        it
    }

    /// The last to have begun by then, or else the first.
    pub fn turn_at(&self, at: Nanos) -> usize {
        self.turns.partition_point(|turn| turn.began <= at).saturating_sub(1)
    }

    pub fn cut_at(&mut self, at: Nanos, step: Step) {
        self.cut(self.turn_at(at), at, step);
    }

    pub fn cut(&mut self, turn: usize, at: Nanos, step: Step) {
        self.cuts.push((turn, at, step));
    }

    /// The wait before a turn, if there was one: the turn before it, and how long it lasted.
    pub fn wait_before(&self, turn: usize) -> Option<(&'a Turn, Nanos)> {
        let before = &self.turns[self.before[turn]?];
        (before.ended != self.turns[turn].began).then(|| (before, (self.turns[turn].ready - before.ended).max(0)))
    }

    pub fn links(&self) -> impl Iterator<Item = (Nanos, Link)> + use<'a> {
        let end = self.turns.last().map_or(0, |turn| turn.ended);
        let marks = self.schedule.marks.iter().take_while(move |mark| mark.at <= end);
        marks.filter_map(|mark| if let Marked::Link(link) = mark.what { Some((mark.at, link)) } else { None })
    }

    /// The turn goes on only after a signal that was sent `at`. If the wait before it ended with that, it is
    /// that wait. Otherwise nobody had to wait, and the turn is held up at `needed`.
    pub fn depend(&mut self, turn: usize, needed: Nanos, (signal, at): (u32, Nanos), slack: Nanos, is_guess: bool) {
        let ready = self.turns[turn].ready;
        match self.wait_before(turn).filter(|(before, _)| before.ended < at && (ready - at).abs() <= slack) {
            Some(_) => _ = self.waits.insert(turn, vec![Step::Await { signal, lag: (ready - at).max(0), is_guess }]),
            None => self.cut(turn, needed, Step::Await { signal, lag: 0, is_guess }),
        }
    }

    fn follow_links(&mut self, graph: &mut Graph) {
        let (mut queues, mut is_aside) = (FxHashMap::<u32, VecDeque<u32>>::default(), vec![false; self.turns.len()]);
        for (at, link) in self.links() {
            let turn = self.turn_at(at);
            match link {
                Link::Ended => {
                    let (signal, Turn { actor, ended, .. }) = (graph.signal(), self.turns[turn]);
                    self.endings.insert(actor, (signal, ended));
                    self.cut(turn, ended, Step::Signal(signal));
                }
                Link::Joined { actor } => {
                    if let Some(&(signal, _)) = self.endings.get(&actor) {
                        self.cut(turn, at, Step::Await { signal, lag: 0, is_guess: false });
                    }
                }
                Link::Put { queue } => {
                    let signal = graph.signal();
                    queues.entry(queue).or_default().push_back(signal);
                    self.cut(turn, at, Step::Signal(signal));
                }
                Link::Taken { queue } => {
                    self.cut(turn, at, Step::Take { queue, at });
                    if let Some(signal) = queues.get_mut(&queue).and_then(VecDeque::pop_front) {
                        self.cut(turn, at, Step::Await { signal, lag: 0, is_guess: false });
                    }
                }
                Link::Paused { length } => self.cut(turn, at - length, Step::Pause { length, keeps_gvl: true }),
                Link::SteppedAside => is_aside[turn] = true,
                Link::Reaped { .. } | Link::Sent => continue,
            }
            graph.has_pauses |= matches!(link, Link::Paused { .. } | Link::SteppedAside);
        }
        for turn in (0..self.turns.len()).filter(|turn| self.before[*turn].is_some_and(|before| is_aside[before])) {
            let length = self.wait_before(turn).map_or(0, |(_, length)| length);
            self.waits.insert(turn, vec![Step::Pause { length, keeps_gvl: false }]);
        }
    }

    /// The actor that attached waits for `start` first, and the last to run ends with `end`.
    pub fn lay_out(mut self, graph: &mut Graph, context: &Context, start: Step, end: u32) {
        let (turns, pid, process) = (self.turns, self.schedule.pid, graph.processes);
        graph.processes += 1;
        let waits: Vec<_> = (0..turns.len()).map(|turn| self.wait_steps(turn, graph, context, start)).collect();
        self.cuts.sort_by_key(|(turn, at, _)| (*turn, *at));
        let (mut cuts, mut ticks) = (self.cuts.iter().peekable(), self.schedule.ticks.iter().peekable());
        let mut places = FxHashMap::default();
        for ((index, turn), wait) in turns.iter().enumerate().zip(waits) {
            let place = *places.entry(turn.actor).or_insert_with(|| {
                graph.actors.push(Actor { steps: Vec::new(), process, pid, number: Some(turn.actor) });
                graph.actors.len() - 1
            });
            let mut steps = std::mem::take(&mut graph.actors[place].steps);
            steps.extend(wait);
            // The GVL lay free while it was handed over.
            let free_since = index.checked_sub(1).map_or(turn.began, |last| turns[last].ended.max(turn.ready));
            let (mut from, next) = (free_since.min(turn.began), turns.get(index + 1).map_or(Nanos::MAX, |it| it.began));
            loop {
                let cut = cuts.next_if(|(own, ..)| *own == index);
                let (to, first_tick) =
                    (cut.map_or(turn.ended, |it| it.1.min(turn.ended)).max(from), graph.places.len() as u32);
                while let Some(tick) = ticks.next_if(|tick| tick.at < cut.map_or(next, |it| it.1)) {
                    let state = tick.state();
                    let (weight, at) = (context.crowding.work(tick.at - tick.weight..tick.at), tick.at);
                    graph.place(Place { stack: tick.stack, state, weight, at, pid, actor: turn.actor, command: None });
                }
                let (work, ticks) = (context.crowding.work(from..to), graph.places.len() as u32 - first_tick);
                steps.extend((work > 0 || ticks > 0).then_some(Step::Run { work, first_tick, ticks }));
                let Some(&(_, _, step)) = cut else { break };
                steps.push(step);
                from = if let Step::Pause { length, .. } = step { to + length } else { to };
            }
            steps.extend((index + 1 == turns.len()).then_some(Step::Signal(end)));
            graph.actors[place].steps = steps;
        }
    }

    fn wait_steps(&mut self, index: usize, graph: &mut Graph, context: &Context, start: Step) -> Vec<Step> {
        let (turns, turn) = (self.turns, &self.turns[index]);
        let wait = self.wait_before(index);
        if let Some(steps) = self.waits.remove(&index) {
            return steps;
        }
        if self.before[index].is_some() && wait.is_none_or(|(_, length)| self.was_preempted(index, length)) {
            return Vec::new();
        }
        // A signal wakes a thread as a peer does, though no peer is running.
        let waker = waker(turns, index, wait.map_or(0, |(before, _)| before.ended));
        if let Some((waking, at)) = waker.filter(|(_, at)| wait.is_none() || turn.ready - at <= LATEST_WAKE_UP) {
            let signal = graph.signal();
            self.cut(waking, at, Step::Signal(signal));
            return vec![Step::Await { signal, lag: turn.ready - at, is_guess: false }];
        }
        let Some((before, length)) = wait else {
            return vec![start, Step::Idle((turn.ready - self.schedule.attached_at).max(0))];
        };
        let top = context.stacks.node(before.stack).map(|node| context.stacks.frame(node.frame));
        if top.is_some_and(Frame::synchronizes) {
            return vec![Step::Idle(length)];
        }
        let (state, weight) = match (context.native)(before.stack) {
            true => (State::Native, context.crowding.work(before.ended..turn.ready)),
            false => (State::OutsideWait, length),
        };
        let (pid, at) = (self.schedule.pid, before.ended + length / 2);
        let place =
            graph.place(Place { stack: before.stack, state, weight, at, pid, actor: turn.actor, command: None });
        let since_send = self.replies[index].and_then(|delay| u32::try_from(delay).ok());
        vec![if state == State::Native {
            Step::Native { work: weight, place }
        } else {
            Step::Wait { length, place, since_send }
        }]
    }

    fn was_preempted(&self, index: usize, wait: Nanos) -> bool {
        let Some(mut first) = self.before[index].filter(|_| is_preemption(Nanos::MAX, wait)) else { return false };
        let last = first;
        while let Some(before) = self.before[first].filter(|it| self.turns[*it].ended == self.turns[first].began) {
            first = before;
        }
        is_preemption(self.turns[last].ended - self.turns[first].began, wait)
    }
}

pub struct Context<'a> {
    pub stacks: &'a Stacks,
    pub native: &'a dyn Fn(StackId) -> bool,
    pub crowding: Crowding,
}
