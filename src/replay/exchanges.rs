//! Calls to a service. It works from the moment of the send, so the time that the caller then queues
//! for the GVL is part of the wait for the reply, and does not add to it.

use rustc_hash::FxHashMap;

use crate::model::schedule::{Cause, Channel, Link, Mark, Marked, Turn};
use crate::model::{Frame, FrameId, StackId, Stacks};
use crate::{MICROSECOND, Nanos};

/// A shorter wait found its data there.
const SHORTEST_BLOCKED: Nanos = 100 * MICROSECOND;
/// So did one that is under one part in this many of the time since the send. Any call can stall for that long.
const SINCE_SEND_PER_BLOCKED: Nanos = 8;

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

/// Replies to the same thing take about as long.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Asked {
    Statement(FrameId),
    /// That of the last read.
    AtStack(StackId),
}

struct Exchange {
    sent: Nanos,
    is_on_pipe: bool,
    /// A database library sends and reads in one call, so a query is known by its stack.
    query: Option<StackId>,
    asked: Asked,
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
                replies[read.turn] = Some(read.since_send.min(usual[&exchange.asked]));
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
    let asked_at = |stack| {
        let statement = stacks.node(stack).map(|node| node.frame).filter(|it| stacks.frame(*it).is_query());
        statement.map_or(Asked::AtStack(stack), Asked::Statement)
    };
    for (index, turn) in turns.iter().enumerate() {
        let before = last_turns.insert(turn.actor, turn).filter(|it| it.ended != turn.began);
        if let Some((before, exchange)) =
            before.zip(open.get_mut(&turn.actor)).filter(|(it, open)| open.sent < it.ended - 1)
        {
            let (length, since_send) = (turn.ready - before.ended, turn.ready - exchange.sent);
            let is_read = match exchange.query {
                Some(query) => query == before.stack,
                None => top(before).is_some_and(Frame::receives) && exchange.is_on_pipe == is_on_pipe(before),
            };
            if is_read && turn.cause == Cause::Outside {
                let is_blocked = length >= SHORTEST_BLOCKED.max(since_send / SINCE_SEND_PER_BLOCKED);
                exchange.reads.push(Read { turn: index, since_send, is_blocked });
                exchange.asked = asked_at(before.stack);
            } else if length >= SHORTEST_BLOCKED {
                ended.extend(open.remove(&turn.actor));
            }
        }
        let begin = |sent, is_on_pipe, query| Exchange {
            sent,
            is_on_pipe,
            query,
            asked: asked_at(turn.stack),
            reads: Vec::new(),
        };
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

fn usual_delays(exchanges: &[Exchange]) -> FxHashMap<Asked, Nanos> {
    let mut answers = FxHashMap::<_, Vec<&Read>>::default();
    for (exchange, read) in exchanges.iter().filter_map(|it| Some((it, it.answer()?))) {
        answers.entry(exchange.asked).or_default().push(read);
    }
    answers.into_iter().map(|(asked, reads)| (asked, median_delay(reads))).collect()
}

/// Only slow replies are waited for, and one that was found there came at some earlier time. So this is
/// Kaplan and Meier's estimate, from the slowest down.
fn median_delay(mut answers: Vec<&Read>) -> Nanos {
    answers.sort_unstable_by_key(|it| it.since_send);
    let mut share_sooner = 1.0;
    let middle = answers.iter().enumerate().rev().filter(|(_, it)| it.is_blocked).find(|(sooner, _)| {
        share_sooner *= *sooner as f64 / (sooner + 1) as f64;
        share_sooner < 0.5
    });
    middle.map_or(answers[0], |(_, it)| it).since_send
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MILLISECOND;
    use crate::model::{Node, QUERY_FILE};

    /// Each query is sent, queues for the GVL, and then reads. Both times are in microseconds, as is the result.
    fn delays(queries: &[(Nanos, Nanos)]) -> Vec<Nanos> {
        let (mut stacks, mut turns) = (Stacks::default(), Vec::new());
        let frame = stacks.intern_frame(Frame { name: "SELECT ?".into(), file: QUERY_FILE.into(), ..Frame::default() });
        for (actor, (queued, read)) in (0..).zip(queries) {
            let stack = stacks.intern(Node { parent: StackId::EMPTY, frame, line: actor });
            let sent = Nanos::from(actor + 1) * 1000 * MILLISECOND;
            let (reading, done) = (sent + queued * MICROSECOND, sent + (queued + read) * MICROSECOND);
            let turn = |ready, began| Turn {
                actor,
                stack,
                ready,
                began,
                ended: began,
                cause: Cause::Outside,
                ..Turn::default()
            };
            turns.extend([turn(sent, sent), turn(sent, reading), turn(done, done)]);
        }
        Exchanges::of(&turns, &[], &stacks).replies.into_iter().flatten().map(|it| it / MICROSECOND).collect()
    }

    #[test]
    fn a_service_works_while_its_caller_queues() {
        let queries = [(100, 19_900), (15_000, 5000), (19_800, 200), (50_000, 10)];
        assert_eq!(delays(&queries), [20_000; 4]);
    }

    #[test]
    fn a_stall_after_a_long_queue_does_not_make_a_quick_statement_slow() {
        assert_eq!(delays(&[(290, 10), (18_000, 250), (40_000, 10)]), [300; 3]);
    }

    #[test]
    fn one_slow_reply_does_not_stand_for_the_quick_ones_that_nobody_waited_for() {
        let queries = [(290, 10), (390, 10), (490, 10), (100, 4900), (40_000, 10)];
        assert_eq!(delays(&queries), [300, 300, 300, 5000, 300]);
    }
}
