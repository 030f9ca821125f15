//! Ties a Ruby to the starts and ends of its children.

use std::collections::{BTreeMap, BTreeSet};

use super::StackId;
use super::graph::{Actor, Graph, Step};
use super::lives::{Process, SLACK};
use super::threads::Timeline;
use crate::model::Stacks;
use crate::model::schedule::{Channel, Link, Turn};
use crate::{MILLISECOND, Nanos};

/// These wait for a child without saying so by their receiver.
const COMMANDS: [&str; 4] = ["Kernel#system", "Kernel#`", "IO.popen", "Process::Status.wait"];

struct Parent<'a, 'b> {
    timeline: &'a mut Timeline<'b>,
    stacks: &'a Stacks,
    /// The turns after each wait for a child, and after each wait that blocked, by when those ended.
    child_waits: Vec<usize>,
    long_waits: Vec<usize>,
}

/// Returns the signal and time of each child's end.
pub fn link(
    timeline: &mut Timeline,
    tree: &mut BTreeMap<u32, Process>,
    stacks: &Stacks,
    graph: &mut Graph,
) -> Vec<(u32, Nanos)> {
    let (pid, turns) = (timeline.schedule.pid, timeline.turns);
    let life = timeline.schedule.attached_at..turns[turns.len() - 1].ended + 1;
    let mut parent = Parent::new(timeline, stacks);
    let is_own = |it: &Process| it.parent == pid && life.contains(&it.life.start);
    let reapers = parent.reapers(tree.iter().filter(|(_, it)| is_own(it)));
    let (mut exits, claimed) = (Vec::new(), reapers.values().copied().collect());
    for (child_pid, child) in tree.iter_mut().filter(|(_, it)| is_own(it)) {
        parent.link_one(
            child,
            reapers.get(child_pid).copied().filter(|it| turns[*it].ended > child.life.start),
            &claimed,
        );
        exits.push((child.ended, child.life.end));
    }
    if tree.values().all(|it| it.command.is_none()) {
        reapers.iter().filter(|(child, _)| !tree.contains_key(child)).for_each(|(_, turn)| parent.guess(*turn, graph));
    }
    exits
}

impl<'a, 'b> Parent<'a, 'b> {
    fn new(timeline: &'a mut Timeline<'b>, stacks: &'a Stacks) -> Self {
        let those = |test: &dyn Fn(&Turn, Nanos) -> bool| {
            let mut turns: Vec<_> = (0..timeline.turns.len())
                .filter(|it| timeline.wait_before(*it).is_some_and(|(before, length)| test(before, length)))
                .collect();
            turns.sort_by_key(|turn| timeline.turns[*turn].ready);
            turns
        };
        let (child_waits, long_waits) =
            (those(&|before, _| waits_for_child(before, stacks)), those(&|_, length| length > MILLISECOND));
        Self { timeline, stacks, child_waits, long_waits }
    }

    /// For each child, the turn after the wait that collected it. `$?` tells most, if only a while later.
    fn reapers<'c>(&self, children: impl Iterator<Item = (&'c u32, &'c Process)>) -> BTreeMap<u32, usize> {
        let (turns, mut reapers, mut claimed) = (self.timeline.turns, BTreeMap::new(), BTreeSet::new());
        let children: BTreeMap<_, _> = children.collect();
        for (at, link) in self.timeline.links() {
            let (Link::Reaped { pid }, seen) = (link, self.timeline.turn_at(at)) else { continue };
            // A wait that went on well past this child's end was for a later one.
            let end = children.get(&pid).filter(|it| it.has_known_end).map_or(Nanos::MAX, |it| it.life.end + SLACK);
            let outlasts = |turn: usize| {
                self.timeline.wait_before(turn).is_some_and(|(_, length)| length > SLACK && turns[turn].ready > end)
            };
            let earlier =
                self.child_waits[..self.child_waits.partition_point(|it| turns[*it].ready <= at)].iter().rev();
            let wait = earlier
                .copied()
                .take(64)
                .find(|it| turns[*it].actor == turns[seen].actor && !outlasts(*it))
                .filter(|it| claimed.insert(*it));
            reapers.insert(pid, wait.unwrap_or(seen));
        }
        let mut untold: Vec<_> = children.into_iter().filter(|(pid, _)| !reapers.contains_key(pid)).collect();
        untold.sort_by_key(|(_, child)| child.life.end);
        for (pid, child) in untold {
            let later = &self.child_waits
                [self.child_waits.partition_point(|it| turns[*it].ready < child.life.end - SLACK / 4)..];
            let is_plain =
                |turn: &usize| self.timeline.wait_before(*turn).is_some_and(|it| it.0.channel == Some(Channel::Child));
            reapers.extend(
                later.iter().copied().take(64).filter(is_plain).find(|it| claimed.insert(*it)).map(|turn| (*pid, turn)),
            );
        }
        reapers
    }

    fn link_one(&mut self, child: &mut Process, reaper: Option<usize>, claimed: &BTreeSet<usize>) {
        let turns = self.timeline.turns;
        // Its start was seen only to within a look, and took a turn of its parent's.
        let (start, before) = (child.life.start, self.timeline.turn_at(child.life.start));
        let is_nearer = |next: &Nanos| next - start < SLACK.min(start - turns[before].ended) && *next < child.life.end;
        child.life.start = turns.get(before + 1).map(|it| it.began).filter(is_nearer).unwrap_or(start);
        self.timeline.cut_at(child.life.start, Step::Signal(child.started));
        // Nobody can have waited for it before its end, and a wait that blocked tells that end best.
        if let Some(turn) = reaper {
            let blocked =
                self.timeline.wait_before(turn).filter(|it| it.1 > MILLISECOND && it.0.ended < child.life.end + SLACK);
            let is_its_end = blocked.is_some() && (!child.has_known_end || turns[turn].ready < child.life.end + SLACK);
            child.life.end = if is_its_end { turns[turn].ready } else { child.life.end.min(turns[turn].began) }
                .max(child.life.start);
        }
        let at_reaper =
            reaper.and_then(|turn| self.timeline.wait_before(turn)).map(|(before, _)| (before.stack, before.actor));
        let awaited_at = self.link_readers(child, reaper, claimed).or(at_reaper);
        child.awaited_at = awaited_at.map(|(stack, actor)| (stack, self.timeline.schedule.pid, actor));
        if let Some(turn) = reaper {
            self.timeline.depend(turn, turns[turn].began, (child.ended, child.life.end), SLACK, false);
            self.drop_interrupted_waits(turn, claimed);
        }
    }

    /// Whoever read until the command closed its output waited for it too. Returns the longest such wait in the application.
    fn link_readers(
        &mut self,
        child: &mut Process,
        reaper: Option<usize>,
        claimed: &BTreeSet<usize>,
    ) -> Option<(StackId, u32)> {
        let (turns, stacks, mut best) = (self.timeline.turns, self.stacks, None);
        let near = &self.long_waits[self.long_waits.partition_point(|it| turns[*it].ready < child.life.end - SLACK)..];
        for &turn in &near[..near.partition_point(|it| turns[*it].ready <= child.life.end + SLACK)] {
            let (before, length) = self.timeline.wait_before(turn)?;
            let reads = matches!(before.channel, Some(Channel::Pipe { .. }))
                || (waits_for_child(before, stacks) && before.channel.is_none());
            let is_open = reads && !self.timeline.waits.contains_key(&turn) && !claimed.contains(&turn);
            if before.ended >= child.life.end || before.ended + SLACK < child.life.start {
                continue;
            }
            if is_open {
                child.life.end = child.life.end.min(turns[turn].ready).max(child.life.start);
                self.timeline.depend(turn, turns[turn].began, (child.ended, child.life.end), SLACK, false);
            }
            if is_open || Some(turn) == reaper || is_in(before, stacks, &["Thread#join", "Thread#value"]) {
                best =
                    best.max(Some((stacks.sites(before.stack).next().is_some(), length, before.stack, before.actor)));
            }
        }
        best.map(|it| (it.2, it.3))
    }

    /// The end of any child, or any signal, wakes a wait for another child, which then begins again.
    fn drop_interrupted_waits(&mut self, mut turn: usize, claimed: &BTreeSet<usize>) {
        let wait = |timeline: &Timeline, turn| {
            timeline.wait_before(turn).filter(|it| waits_for_child(it.0, self.stacks)).map(|it| it.0.stack)
        };
        let own = wait(self.timeline, turn);
        while let Some(before) = self.timeline.before[turn]
            .filter(|it| own.is_some() && !claimed.contains(it) && wait(self.timeline, *it) == own)
        {
            self.timeline.waits.entry(before).or_default();
            turn = before;
        }
    }

    /// Nothing saw this child. If it was over before it was waited for, it may have ended at any time since the start.
    fn guess(&mut self, turn: usize, graph: &mut Graph) {
        let (start, pid, began) =
            (self.timeline.schedule.attached_at, self.timeline.schedule.pid, self.timeline.turns[turn].began);
        if self
            .timeline
            .wait_before(turn)
            .is_some_and(|(before, length)| before.channel == Some(Channel::Child) && length <= MILLISECOND)
        {
            let (signal, first) = (graph.signal(), graph.signal());
            self.timeline.cut(0, start, Step::Signal(first));
            let steps = vec![Step::Await { signal: first, lag: began - start, is_guess: false }, Step::Signal(signal)];
            graph.actors.push(Actor { steps, pid, ..Actor::default() });
            self.timeline.cut(turn, began, Step::Await { signal, lag: 0, is_guess: true });
            graph.has_guesses = true;
        }
    }
}

fn waits_for_child(before: &Turn, stacks: &Stacks) -> bool {
    before.channel == Some(Channel::Child) || is_in(before, stacks, &COMMANDS)
}

fn is_in(before: &Turn, stacks: &Stacks, methods: &[&str]) -> bool {
    stacks.node(before.stack).is_some_and(|top| methods.contains(&stacks.frame(top.frame).name.as_str()))
}
