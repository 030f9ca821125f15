//! Calls to a service. It works from the moment of the send, so the time that the caller then queues
//! for the GVL is part of the wait for the reply, and does not add to it.

use rustc_hash::FxHashMap;

use crate::model::schedule::{Cause, Channel, Link, Mark, Marked, Turn};
use crate::model::{Frame, StackId, Stacks};
use crate::stats::percentile;
use crate::{MICROSECOND, Nanos};

/// A shorter wait found its data there.
const SHORTEST_BLOCKED: Nanos = 100 * MICROSECOND;

pub struct Exchanges {
    pub sends: Vec<Nanos>,
    /// For each turn: if the wait before it was for a reply, how long after the send that came.
    pub replies: Vec<Option<Nanos>>,
}

struct Read {
    /// The turn that follows it.
    turn: usize,
    since_send: Nanos,
    is_blocked: bool,
}

struct Exchange {
    sent: Nanos,
    is_on_pipe: bool,
    /// A database library sends and reads in one call, so a query is known by its stack.
    query: Option<StackId>,
    /// Of its last read.
    stack: StackId,
    reads: Vec<Read>,
}

impl Exchanges {
    /// Both are in order of time.
    pub fn of(turns: &[Turn], marks: &[Mark], stacks: &Stacks) -> Self {
        let exchanges = find(turns, marks, stacks);
        let usual = usual_delays(&exchanges);
        let (mut sends, mut replies) = (Vec::new(), vec![None; turns.len()]);
        for exchange in &exchanges {
            sends.push(exchange.sent);
            exchange.reads.iter().filter(|it| it.is_blocked).for_each(|it| replies[it.turn] = Some(it.since_send));
            // The reply was there already, and may not be once the GVL is freer.
            if let Some(read) = exchange.answer().filter(|it| !it.is_blocked) {
                replies[read.turn] = Some(read.since_send.min(usual[&exchange.stack]));
            }
        }
        Self { sends, replies }
    }
}

impl Exchange {
    /// The read that got the end of the reply. A query makes some more calls after that.
    fn answer(&self) -> Option<&Read> {
        let of_query = || self.reads.iter().rfind(|it| it.is_blocked).or(self.reads.first());
        if self.query.is_some() { of_query() } else { self.reads.last() }
    }
}

fn find(turns: &[Turn], marks: &[Mark], stacks: &Stacks) -> Vec<Exchange> {
    let (mut ended, mut open) = (Vec::new(), FxHashMap::<u32, Exchange>::default());
    let mut last_turns = FxHashMap::<u32, &Turn>::default();
    let first_mark = turns.first().map_or(0, |turn| marks.partition_point(|mark| mark.at < turn.began));
    let mut marks = marks[first_mark..].iter().peekable();
    let top = |turn: &Turn| stacks.node(turn.stack).map(|node| stacks.frame(node.frame));
    let is_on_pipe = |turn: &Turn| matches!(turn.channel, Some(Channel::Pipe { .. }));
    for (index, turn) in turns.iter().enumerate() {
        let before = last_turns.insert(turn.actor, turn).filter(|it| it.ended != turn.began);
        if let Some((before, exchange)) =
            before.zip(open.get_mut(&turn.actor)).filter(|(it, open)| open.sent < it.ended - 1)
        {
            let is_blocked = turn.ready - before.ended >= SHORTEST_BLOCKED;
            let is_read = match exchange.query {
                Some(query) => query == before.stack,
                None => top(before).is_some_and(Frame::receives) && exchange.is_on_pipe == is_on_pipe(before),
            };
            if is_read && turn.cause == Cause::Outside {
                exchange.reads.push(Read { turn: index, since_send: turn.ready - exchange.sent, is_blocked });
                exchange.stack = before.stack;
            } else if is_blocked {
                ended.extend(open.remove(&turn.actor));
            }
        }
        let begin =
            |sent, is_on_pipe, query| Exchange { sent, is_on_pipe, query, stack: turn.stack, reads: Vec::new() };
        while let Some(mark) = marks.next_if(|mark| mark.at <= turn.ended) {
            ended.extend(match mark.what {
                Marked::Link(Link::Sent) => open.insert(turn.actor, begin(mark.at.min(turn.ended - 2), false, None)),
                Marked::Link(_) => None,
                _ => open.remove(&turn.actor),
            });
        }
        let query = top(turn).is_some_and(Frame::is_query).then_some(turn.stack);
        let is_send = match query {
            Some(_) => open.get(&turn.actor).is_none_or(|it| it.query != query),
            None => turn.channel.is_some() && top(turn).is_some_and(Frame::sends),
        };
        if is_send {
            ended.extend(open.insert(turn.actor, begin(turn.ended - 1, is_on_pipe(turn), query)));
        }
    }
    ended.into_iter().chain(open.into_values()).filter(|it| !it.reads.is_empty()).collect()
}

/// At each stack, the middle one of the replies that were waited for. With none, the soonest that was found there.
fn usual_delays(exchanges: &[Exchange]) -> FxHashMap<StackId, Nanos> {
    let mut delays = FxHashMap::<_, [Vec<Nanos>; 2]>::default();
    for (exchange, read) in exchanges.iter().filter_map(|it| Some((it, it.answer()?))) {
        delays.entry(exchange.stack).or_default()[usize::from(read.is_blocked)].push(read.since_send);
    }
    let usual = |(stack, [found, mut waited]): (StackId, [Vec<Nanos>; 2])| {
        waited.sort_unstable();
        (stack, percentile(&waited, 0.5).or(found.into_iter().min()).unwrap_or(0))
    };
    delays.into_iter().map(usual).collect()
}
