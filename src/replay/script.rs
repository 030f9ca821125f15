//! What each thread or fiber did in a stretch of a schedule, as steps.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Place;
use super::exchanges::Exchanges;
use crate::model::schedule::{Cause, Link, Marked, ProcessSchedule, Turn, turn_at_wake};
use crate::model::{Stacks, State};
use crate::stats::percentile;
use crate::{MICROSECOND, MILLISECOND, Nanos};

/// A turn this long, with next to no wait after it, ended with its time slice.
const SHORTEST_PREEMPTED: Nanos = 90 * MILLISECOND;
const LONGEST_PREEMPTION: Nanos = 100 * MICROSECOND;
/// In fewer gaps than this, one stall of the machine would set the mean, so the median stands for it.
const FEWEST_FOR_MEAN: usize = 100;
/// A queue that stayed full is taken to hold this many items. Its real size would only put off the steady pace.
const QUEUED_ITEMS: usize = 2;

/// A `place` indexes `Places`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// With the GVL. The places of its ticks are a range.
    Run {
        length: Nanos,
        first_tick: u32,
        ticks: u32,
    },
    /// Without the GVL. For a reply, it lasts until `since_send` after the last `Send`.
    Wait {
        length: Nanos,
        place: u32,
        since_send: Option<u32>,
    },
    Send,
    /// Without the GVL, until `lag` after that signal. It took `length` in the recording.
    Await {
        signal: u32,
        lag: Nanos,
        length: Nanos,
    },
    Signal(u32),
    /// Of a resource.
    Take(u32),
    Give(u32),
    Query,
    Visit {
        point: u32,
        count: u32,
    },
    BeginSpan(u32),
    /// It took `length` in the recording.
    EndSpan {
        span: u32,
        point: u32,
        length: Nanos,
    },
}

/// The first is in no target.
pub struct Places(pub Vec<Place>);

impl Default for Places {
    fn default() -> Self {
        Self(vec![Place { state: State::LockWait, ..Place::default() }])
    }
}

impl Places {
    pub const NOWHERE: u32 = 0;

    fn add(&mut self, place: Place) -> u32 {
        self.0.push(place);
        self.0.len() as u32 - 1
    }
}

#[derive(Default)]
pub struct Actor {
    pub steps: Vec<Step>,
    /// When each step ended in the recording, from the start of the stretch.
    pub times: Vec<Nanos>,
    /// It ends another's wait, or another ends one of its own.
    pub is_linked: bool,
    /// The actors that let it go on when the queue that it fills was full.
    pub consumers: Vec<usize>,
}

/// The time for which the GVL lies free before a turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gaps {
    /// When the thread was queued for it.
    pub handoff: Nanos,
    /// When it was free already.
    pub pickup: Nanos,
    /// The share of turns that follow another actor's.
    pub switch_share: f64,
    /// The mean turn.
    pub turn: Nanos,
}

#[derive(Default)]
pub struct Script {
    pub actors: Vec<Actor>,
    pub length: Nanos,
    pub signals: u32,
    pub spans: u32,
    pub gaps: Gaps,
    /// Waits that another process ended.
    pub foreign_wakes: usize,
}

impl Script {
    /// `process` is in order of time.
    pub fn of(process: &ProcessSchedule, within: Range<Nanos>, stacks: &Stacks, places: &mut Places) -> Self {
        let all = &process.turns;
        let first = all.partition_point(|turn| turn.ended <= within.start);
        let turns = &all[first..all.partition_point(|turn| turn.began < within.end).max(first)];
        let mut script = Self { length: within.end - within.start, gaps: gaps(turns), ..Self::default() };
        let (mut indexes, mut last_turns) = (FxHashMap::default(), FxHashMap::<u32, (&Turn, Nanos)>::default());
        let actors: Vec<usize> = (turns.iter())
            .map(|turn| {
                let next = indexes.len();
                *indexes.entry(turn.actor).or_insert(next)
            })
            .collect();
        script.actors.resize_with(indexes.len(), Actor::default);

        let mut cuts = script.marks(process, turns, &within);
        let Exchanges { sends, replies } = Exchanges::of(turns, &process.marks, stacks);
        cuts.extend(sends.into_iter().map(|at| (at, Step::Send)));
        let place = |turn: &Turn, stack, state, weight, at| Place {
            stack,
            state,
            weight,
            at,
            pid: process.pid,
            actor: turn.actor,
            command: None,
        };
        let (mut waits, mut refills) = (Vec::with_capacity(turns.len()), FxHashMap::<_, Vec<Nanos>>::default());
        for (index, turn) in turns.iter().enumerate() {
            let (before, held) = last_turns.get(&turn.actor).copied().unzip();
            let goes_on = before.is_some_and(|before| before.ended == turn.began);
            last_turns.insert(turn.actor, (turn, turn.ended - turn.began + held.filter(|_| goes_on).unwrap_or(0)));
            let since = before.map_or(within.start, |before| before.ended);
            let (length, top) = ((turn.ready - since).max(0), before.and_then(|it| stacks.node(it.stack)));
            let top = top.map(|node| stacks.frame(node.frame));
            script.foreign_wakes += usize::from(turn.cause == Cause::OtherProcess);
            waits.push(match (waker(turns, index, since), before) {
                _ if goes_on || (before.is_none() && length == 0) => None,
                _ if held.is_some_and(|held| is_preemption(held, length)) => None,
                (Some((waking, at)), _) => {
                    if let Some(push) = before.filter(|_| top.is_some_and(|it| it.name == "Thread::SizedQueue#push")) {
                        let (consumers, waker) = (&mut script.actors[actors[index]].consumers, actors[waking]);
                        consumers.extend((!consumers.contains(&waker)).then_some(waker));
                        // A pop from a full queue will have to wait for a push, once its consumer is faster.
                        let refills = refills.entry(push.stack).or_default();
                        let refill = refills.iter().rev().nth(QUEUED_ITEMS - 1).filter(|refill| **refill < at);
                        cuts.extend(refill.into_iter().flat_map(|refill| script.link(*refill, at)));
                        refills.push(turn.began);
                    }
                    cuts.push((at, Step::Signal(script.signals)));
                    script.signals += 1;
                    Some(Step::Await { signal: script.signals - 1, lag: turn.ready - at, length })
                }
                (None, Some(it)) if !top.is_some_and(|frame| frame.synchronizes()) => {
                    let since_send = replies[index].and_then(|delay| u32::try_from(delay).ok());
                    let place = places.add(place(it, it.stack, State::OutsideWait, length, since + length / 2));
                    Some(Step::Wait { length, place, since_send })
                }
                (None, _) => Some(Step::Wait { length, place: Places::NOWHERE, since_send: None }),
            });
        }
        cuts.sort_by_key(|(at, _)| *at);

        let ticks = &process.ticks[process.ticks.partition_point(|tick| tick.at < within.start)..];
        let (mut cuts, mut ticks) = (cuts.into_iter().peekable(), ticks.iter().peekable());
        for (index, (turn, wait)) in turns.iter().zip(waits).enumerate() {
            let (actor, next) =
                (&mut script.actors[actors[index]], turns.get(index + 1).map_or(within.end + 1, |it| it.began));
            let (mut from, end) = (turn.began.max(within.start), turn.ended.min(within.end));
            wait.into_iter().for_each(|wait| actor.push(wait, turn.ready.max(within.start) - within.start));
            loop {
                let cut = cuts.next_if(|(at, _)| *at < next);
                let (to, first_tick) = (cut.map_or(end, |(at, _)| at.min(end)).max(from), places.0.len() as u32);
                while let Some(tick) = ticks.next_if(|tick| tick.at < cut.map_or(next, |(at, _)| at)) {
                    places.add(place(turn, tick.stack, tick.state(), tick.weight, tick.at));
                }
                actor.push(
                    Step::Run { length: to - from, first_tick, ticks: places.0.len() as u32 - first_tick },
                    to - within.start,
                );
                let Some((_, step)) = cut else { break };
                actor.push(step, to - within.start);
                from = to;
            }
        }
        script
    }

    /// Spans that began before the stretch are left out.
    fn marks(&mut self, process: &ProcessSchedule, turns: &[Turn], within: &Range<Nanos>) -> Vec<(Nanos, Step)> {
        let (mut cuts, mut endings) = (Vec::new(), FxHashMap::default());
        let marks = &process.marks[process.marks.partition_point(|mark| mark.at <= within.start)..];
        for mark in marks.iter().take_while(|mark| mark.at <= within.end) {
            match mark.what {
                Marked::Visits { point, count } => cuts.push((mark.at, Step::Visit { point, count })),
                Marked::Query { .. } => cuts.push((mark.at, Step::Query)),
                Marked::Span { point, length } if mark.at - length >= within.start => {
                    cuts.push((mark.at - length, Step::BeginSpan(self.spans)));
                    cuts.push((mark.at, Step::EndSpan { span: self.spans, point, length }));
                    self.spans += 1;
                }
                Marked::Link(Link::Ended) => {
                    let begun = &turns[..turns.partition_point(|turn| turn.began <= mark.at)];
                    endings.extend(begun.last().map(|turn| (turn.actor, mark.at)));
                }
                // A join that did not have to wait will, once the way to it is shorter.
                Marked::Link(Link::Joined { actor }) => {
                    cuts.extend(endings.get(&actor).into_iter().flat_map(|ended| self.link(*ended, mark.at)));
                }
                Marked::Span { .. } | Marked::Link(_) => {}
            }
        }
        cuts
    }

    /// Whoever ran at `needed` cannot pass that point until whoever ran at `given` has passed its own.
    fn link(&mut self, given: Nanos, needed: Nanos) -> [(Nanos, Step); 2] {
        let signal = self.signals;
        self.signals += 1;
        [(given, Step::Signal(signal)), (needed, Step::Await { signal, lag: 0, length: 0 })]
    }
}

impl Actor {
    fn push(&mut self, step: Step, at: Nanos) {
        self.is_linked |= matches!(step, Step::Signal(_) | Step::Await { .. });
        self.steps.push(step);
        self.times.push(at);
    }
}

pub fn is_preemption(held: Nanos, wait: Nanos) -> bool {
    held >= SHORTEST_PREEMPTED && wait <= LONGEST_PREEMPTION
}

/// The turn that ended the wait before turn `index`, and when. That wait began at `since`.
pub fn waker(turns: &[Turn], index: usize, since: Nanos) -> Option<(usize, Nanos)> {
    let (waking, at) = turn_at_wake(turns, index)?;
    let turn = &turns[waking];
    (turn.actor != turns[index].actor && turn.ended >= since).then_some((waking, at.min(turn.ended)))
}

fn gaps(turns: &[Turn]) -> Gaps {
    let mut gaps = [Vec::new(), Vec::new()];
    for pair in turns.windows(2).filter(|pair| pair[0].ended != pair[1].began || pair[0].actor != pair[1].actor) {
        let gap = pair[1].began - pair[1].ready.max(pair[0].ended);
        gaps[usize::from(pair[1].ready >= pair[0].ended)].push(gap.max(0));
    }
    let count = gaps.iter().map(Vec::len).sum::<usize>().max(1);
    let [handoff, pickup] = gaps.map(|mut gaps| {
        if gaps.len() >= FEWEST_FOR_MEAN {
            return gaps.iter().sum::<Nanos>() / gaps.len() as Nanos;
        }
        gaps.sort_unstable();
        percentile(&gaps, 0.5).unwrap_or(0)
    });
    let switches = turns.windows(2).filter(|pair| pair[0].actor != pair[1].actor).count();
    let turn = turns.iter().map(|it| it.ended - it.began).sum::<Nanos>() / count as Nanos;
    Gaps { handoff, pickup, switch_share: switches as f64 / count as f64, turn }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stall_among_few_hand_offs_is_not_their_usual_length() {
        let mut ended = 0;
        let turns = [20, 20, 5000, 20, 20].map(|gap| {
            let (ready, began) = (ended - 1, ended + gap);
            ended = began + 100;
            Turn { actor: ended as u32, ready, began, ended, ..Turn::default() }
        });
        assert_eq!(gaps(&turns).handoff, 20);
    }
}
