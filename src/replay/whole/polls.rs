//! Loops that sleep until something else is done. They take as long as that does, whatever their own count.

use rustc_hash::{FxHashMap, FxHashSet};

use super::StackId;
use super::graph::{Graph, Step};
use super::threads::Timeline;
use crate::Nanos;
use crate::model::Stacks;
use crate::model::schedule::Link;

const FEWEST_ROUNDS: usize = 3;
/// A loop that works for more than one part in this many of its time is no mere poll.
const SLEEP_PER_WORK: Nanos = 20;

struct Loop {
    /// The turns after each of its sleeps.
    turns: Vec<usize>,
    slept: Nanos,
    worked: Nanos,
}

/// `exits` has the signal of each child's end, and when that was.
pub fn link(timeline: &mut Timeline, exits: &[(u32, Nanos)], stacks: &Stacks, graph: &mut Graph) {
    let joins: Vec<_> = timeline.links().filter(|(_, link)| matches!(link, Link::Joined { .. })).collect();
    let loops = loops(timeline, stacks);
    let place = |turn: usize| timeline.wait_before(turn).map(|(before, _)| before.stack);
    // Threads that sleep in the same loop are at work, and end together by chance.
    let mut sleepers = FxHashMap::<_, FxHashSet<_>>::default();
    loops
        .iter()
        .for_each(|it| _ = sleepers.entry(place(it.turns[0])).or_default().insert(timeline.turns[it.turns[0]].actor));
    let loops: Vec<_> = loops.into_iter().filter(|it| sleepers[&place(it.turns[0])].len() == 1).collect();
    for Loop { turns, slept, .. } in loops {
        let (all, last) = (timeline.turns, turns[turns.len() - 1]);
        let (actor, ended, period) = (all[last].actor, all[last].ready, slept / turns.len() as Nanos);
        let is_just_before = |at: Nanos| at <= ended && ended - at <= period + period / 4;
        // Whoever stops a ticker then joins it.
        let join = joins.iter().find(|(_, link)| *link == Link::Joined { actor }).and_then(|(at, _)| {
            let joiner = timeline.before[timeline.turn_at(*at)]?;
            is_just_before(all[joiner].ended).then_some(joiner)
        });
        let stopped = join.map(|joiner| {
            let signal = graph.signal();
            timeline.cut(joiner, all[joiner].ended, Step::Signal(signal));
            (signal, all[joiner].ended)
        });
        let endings = timeline.endings.iter().filter(|(other, _)| **other != actor).map(|(_, ending)| ending);
        let finished =
            || endings.chain(exits).copied().filter(|(_, at)| is_just_before(*at)).max_by_key(|it| (it.1, it.0));
        if let Some((signal, at)) = stopped.or_else(finished) {
            turns.iter().for_each(|turn| _ = timeline.waits.insert(*turn, Vec::new()));
            timeline.waits.insert(last, vec![Step::Await { signal, lag: ended - at, is_guess: false }]);
        }
    }
}

fn loops(timeline: &Timeline, stacks: &Stacks) -> Vec<Loop> {
    let (mut ended, mut open) = (Vec::new(), FxHashMap::<u32, (_, Loop)>::default());
    for (index, turn) in timeline.turns.iter().enumerate() {
        if let Some((before, length)) =
            timeline.wait_before(index).filter(|(_, length)| *length > crate::MILLISECOND / 2)
        {
            let is_sleep = is_open_ended_sleep(before.stack, stacks);
            if open.get(&turn.actor).is_some_and(|(stack, _)| *stack != before.stack) {
                ended.extend(open.remove(&turn.actor).map(|it| it.1));
            }
            if is_sleep {
                let new = || (before.stack, Loop { turns: Vec::new(), slept: 0, worked: 0 });
                let (_, it) = open.entry(turn.actor).or_insert_with(new);
                it.worked += if it.turns.is_empty() { 0 } else { before.ended - before.began };
                it.slept += length;
                it.turns.push(index);
            }
        }
    }
    ended.extend(open.into_values().map(|it| it.1));
    ended.retain(|it| it.turns.len() >= FEWEST_ROUNDS && it.worked * SLEEP_PER_WORK < it.slept);
    ended.sort_by_key(|it| it.turns[0]);
    ended
}

/// A loop that counts its rounds is no poll.
fn is_open_ended_sleep(stack: StackId, stacks: &Stacks) -> bool {
    const NEAREST: usize = 5;
    let mut frames = stacks.walk(stack).take(NEAREST).map(|node| stacks.frame(node.frame));
    frames.next().is_some_and(|it| it.owner_and_method().1 == "sleep") && !frames.any(|it| it.iterates())
}
