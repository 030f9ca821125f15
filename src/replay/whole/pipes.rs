//! What a read from a pipe or a socket pair had to wait for, or would have had to.

use rustc_hash::FxHashMap;

use super::graph::{Graph, Step};
use super::threads::{Timeline, WAKE_UP};
use crate::model::schedule::Channel;
use crate::model::{Frame, Stacks};
use crate::{MILLISECOND, Nanos};

/// A use of a pipe that was woken did so within this time of the use that woke it.
const SLACK: Nanos = 20 * MILLISECOND;

#[derive(Clone, Copy)]
struct Use {
    timeline: usize,
    /// The turns before and after its call.
    before: usize,
    after: usize,
    began: Nanos,
    ended: Nanos,
    /// For a pair, which of its sockets.
    side: u64,
}

/// `exits` has the signal of each timeline's process's end, and when that was.
pub fn link(timelines: &mut [Timeline], exits: &[(u32, Nanos)], stacks: &Stacks, graph: &mut Graph) {
    let mut channels = FxHashMap::<(bool, u64), [Vec<Use>; 2]>::default();
    for (place, timeline) in timelines.iter().enumerate() {
        for (after, turn) in timeline.turns.iter().enumerate() {
            let Some(((before, _), index)) = timeline.wait_before(after).zip(timeline.before[after]) else { continue };
            let sends = || stacks.node(before.stack).map(|top| stacks.frame(top.frame)).is_some_and(Frame::sends);
            let (key, side, writes) = match before.channel {
                Some(Channel::Pipe { inode, is_written }) => ((false, inode), is_written.into(), is_written || sends()),
                // The two sockets of a pair are made one after the other.
                Some(Channel::Pair { inode, maker }) => ((true, maker.into()), inode, sends()),
                _ => continue,
            };
            let it = Use { timeline: place, before: index, after, began: before.ended, ended: turn.ready, side };
            channels.entry(key).or_default()[usize::from(writes)].push(it);
        }
    }
    let mut channels: Vec<_> = channels.into_iter().collect();
    channels.sort_unstable_by_key(|(key, _)| *key);
    for ((is_pair, _), [reads, writes]) in channels {
        let mut sides: Vec<_> = reads.iter().map(|it| it.side).collect();
        sides.sort_unstable();
        sides.dedup();
        for side in sides {
            let reads = reads.iter().filter(|it| it.side == side).copied().collect();
            let writes = writes.iter().filter(|it| !is_pair || it.side.abs_diff(side) == 1).copied().collect();
            link_one(timelines, exits, reads, writes, graph);
        }
    }
}

fn link_one(
    timelines: &mut [Timeline],
    exits: &[(u32, Nanos)],
    mut reads: Vec<Use>,
    mut writes: Vec<Use>,
    graph: &mut Graph,
) {
    [&mut reads, &mut writes].into_iter().for_each(|uses| uses.sort_by_key(|it| it.began));
    reads.sort_by_key(|it| it.ended);
    let mut unread = &writes[..];
    for (place, read) in reads.iter().enumerate() {
        let taken = unread.split_off(..unread.partition_point(|write| write.began < read.ended)).unwrap_or_default();
        let mut sent = taken.iter().map(|write| {
            let signal = graph.signal();
            timelines[write.timeline].cut(write.before, write.began, Step::Signal(signal));
            (signal, write.began)
        });
        let (first, rest): (_, Vec<_>) = (sent.next(), sent.collect());
        // With nothing to take, it got the rest of a large write, or found that the writer had gone.
        let has_gone = |it: &(u32, Nanos)| unread.is_empty() && it.1 > read.began && (read.ended - it.1).abs() <= SLACK;
        let gone =
            writes.last().filter(|it| it.timeline != read.timeline).map(|it| exits[it.timeline]).filter(has_gone);
        let timeline = &mut timelines[read.timeline];
        match first.or(gone) {
            Some(first) => timeline.depend(read.after, read.ended, first, SLACK, false),
            // It waited for a writer that is recorded, and would not have waited longer.
            None if !writes.is_empty() => _ = timeline.waits.insert(read.after, vec![Step::Idle(WAKE_UP)]),
            None => {}
        }
        let actor = timeline.turns[read.after].actor;
        let next = reads[place + 1..]
            .iter()
            .take(64)
            .find(|it| it.timeline == read.timeline && timeline.turns[it.after].actor == actor);
        if let Some(next) = next {
            spread(timeline, read.after..next.before + 1, &rest);
        }
    }
    // A full pipe holds its writer up until somebody reads.
    for write in writes.iter().filter(|it| it.ended - it.began > 4 * WAKE_UP) {
        let read = reads[..reads.partition_point(|it| it.ended <= write.ended + WAKE_UP)].last();
        if let Some(read) = read.filter(|it| it.began > write.began && it.began < write.ended) {
            let signal = graph.signal();
            timelines[read.timeline].cut(read.before, read.began, Step::Signal(signal));
            timelines[write.timeline].depend(write.after, write.ended, (signal, read.began), SLACK, false);
        }
    }
}

/// One read took several writes. The work until the next read is taken to be shared evenly among
/// them, so that a faster reader is held up by each in its turn.
fn spread(timeline: &mut Timeline, turns: std::ops::Range<usize>, later: &[(u32, Nanos)]) {
    let (all, actor) = (timeline.turns, timeline.turns[turns.start].actor);
    let own: Vec<_> = turns.filter(|turn| all[*turn].actor == actor).collect();
    let Some((first, last)) = own.first().zip(own.last()).map(|(first, last)| (all[*first].began, all[*last].ended))
    else {
        return;
    };
    for (place, &(signal, _)) in later.iter().enumerate() {
        let at = first + (last - first) * (place as Nanos + 1) / (later.len() as Nanos + 1);
        // A wait is not cut, so this goes to its nearer end.
        let next = own.partition_point(|turn| all[*turn].ended < at).min(own.len() - 1);
        let is_nearer_before = next > 0 && at - all[own[next - 1]].ended < all[own[next]].began - at;
        let turn = own[next - usize::from(is_nearer_before)];
        timeline.cut(turn, at.clamp(all[turn].began, all[turn].ended), Step::Await { signal, lag: 0, is_guess: false });
    }
}
