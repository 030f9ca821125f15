//! A thread in a timed wait says itself that it is ready, once it has woken. By then a bystander may hold
//! the GVL, and a replay would tie the waiter to that thread's pace.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::schedule::{Cause, Turn, turn_at_wake};
use crate::model::{FrameId, Node, Stacks};
use crate::{MILLISECOND, Nanos};

const SLOWEST_WAKE_UP: Nanos = 2 * MILLISECOND;

struct Wake {
    turn: usize,
    /// When the wait began.
    since: Nanos,
    /// The last turn to begin before it ended.
    seeming_waker: usize,
}

/// Where those who wait for a condition mostly wake one another, as at a pool, a wake by any other
/// thread goes to the one of them that ran just before. `turns` are in order of time.
pub fn pass_over_bystanders(turns: &mut [Turn], stacks: &Stacks) {
    for wakes in wakes_by_line(turns, stacks).into_values() {
        let users: FxHashSet<_> = wakes.iter().map(|it| turns[it.turn].actor).collect();
        let (plain, doubtful): (Vec<_>, Vec<_>) =
            wakes.into_iter().partition(|it| users.contains(&turns[it.seeming_waker].actor));
        if plain.len() <= doubtful.len() {
            continue;
        }
        for Wake { turn, since, seeming_waker } in doubtful {
            let Turn { actor, ready, .. } = turns[turn];
            let earliest = since.max(ready - SLOWEST_WAKE_UP);
            let mut recent = turns[..seeming_waker].iter().rev().take_while(|it| it.ended > earliest);
            if let Some(waker) = recent.find(|it| it.actor != actor && users.contains(&it.actor)) {
                turns[turn].cause = Cause::Peer { ago: ready - waker.began.max(waker.ended - 1) };
            }
        }
    }
}

fn wakes_by_line(turns: &[Turn], stacks: &Stacks) -> FxHashMap<(FrameId, u32), Vec<Wake>> {
    let is_condition =
        stacks.per_frame(|it| ["Thread::Mutex#sleep", "Thread::ConditionVariable#wait"].contains(&&*it.name));
    let is_plumbing = stacks.per_frame(|it| it.synchronizes() || it.name.starts_with("MonitorMixin::"));
    let line = |node: &Node| (!is_plumbing(node)).then_some((node.frame, node.line));
    let (mut last_turns, mut wakes) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
    for (index, turn) in turns.iter().enumerate() {
        if let Some(before) = last_turns.insert(turn.actor, turn)
            && stacks.node(before.stack).is_some_and(&is_condition)
            && let Some((seeming_waker, _)) = turn_at_wake(turns, index)
            && let Some(line) = stacks.walk(before.stack).find_map(line)
        {
            wakes.entry(line).or_default().push(Wake { turn: index, since: before.ended, seeming_waker });
        }
    }
    wakes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MICROSECOND;
    use crate::model::{Frame, StackId};

    const BYSTANDER: u32 = 9;

    /// Threads 0 and 1 take turns, and each is ready during a turn of whoever is listed. Returns who woke them.
    fn wakers(seeming: &[u32]) -> Vec<u32> {
        let mut stacks = Stacks::default();
        let waiting = ["Pool#take", "Thread::Mutex#sleep"].into_iter().fold(StackId::EMPTY, |parent, name| {
            let frame = stacks.intern_frame(Frame::synthetic(name));
            stacks.intern(Node { parent, frame, line: 1 })
        });
        let turn = |actor, began| {
            let stack = if actor == BYSTANDER { StackId::EMPTY } else { waiting };
            Turn { actor, ready: began, began, ended: began + 100 * MICROSECOND, stack, ..Turn::default() }
        };
        let mut turns = vec![turn(0, 0), turn(1, 200 * MICROSECOND)];
        for (round, waker) in (0..).zip(seeming) {
            let after = turns[turns.len() - 1].ended;
            turns.extend((*waker == BYSTANDER).then(|| turn(BYSTANDER, after)));
            let free = turns[turns.len() - 1].ended;
            turns.push(Turn { ready: free - MICROSECOND, cause: Cause::Peer { ago: 0 }, ..turn(round % 2, free) });
        }
        pass_over_bystanders(&mut turns, &stacks);
        let waker = |woken: &Turn| {
            let Cause::Peer { ago } = woken.cause else { return None };
            turns.iter().rfind(|it| it.began <= woken.ready - ago).map(|it| it.actor)
        };
        turns.iter().filter_map(waker).collect()
    }

    #[test]
    fn a_user_of_a_pool_is_woken_by_another_user() {
        assert_eq!(wakers(&[1, BYSTANDER, 1, 0, BYSTANDER]), [1, 0, 1, 0, 1]);
    }

    #[test]
    fn consumers_are_still_woken_by_their_producer() {
        let mostly_produced = [BYSTANDER, BYSTANDER, 1, BYSTANDER];
        assert_eq!(wakers(&mostly_produced), mostly_produced);
    }
}
