//! The tree of a run's processes: who starts whom, and who waits for whom.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::{MILLISECOND, Nanos};
use crate::model::{StackId, Stacks, State};
use crate::model::runs::{Command, Run};
use crate::model::schedule::{Channel, Link, Schedule};
use crate::replay::Place;
use super::graph::{Actor, Crowding, Graph, Step};
use super::{pipes, polls};
use super::threads::{Context, Timeline};

/// A process's end is seen by looking now and then, and its parent takes a moment to wake.
const SLACK: Nanos = 40 * MILLISECOND;

struct Process {
    parent: u32,
    life: Range<Nanos>,
    /// Whether its end was seen, and is not only the last that was heard of it.
    has_known_end: bool,
    command: Option<u32>,
    /// One for each Ruby that it has been, as places among the timelines.
    rubies: Vec<usize>,
    started: u32,
    ended: u32,
    /// Where its nearest Ruby ancestor waited for it.
    awaited_at: Option<(StackId, u32, u32)>,
}

/// `None` if no Ruby process was recorded in that run.
pub fn build(
    schedule: &Schedule,
    run: &Run,
    commands: &[Command],
    stacks: &Stacks,
    native: &dyn Fn(StackId) -> bool,
    cores: usize,
) -> Option<Graph> {
    let (mut graph, within) = (Graph { recorded: run.ended - run.began, ..Graph::default() }, run.began..run.ended);
    let mut own: Vec<_> = schedule.processes.iter().filter(|it| within.contains(&it.attached_at)).collect();
    own.sort_by_key(|it| it.attached_at);
    let mut timelines: Vec<_> = own.into_iter().map(|it| Timeline::new(it, &within, stacks, &mut graph)).collect();
    timelines.retain(|it| !it.turns.is_empty());
    timelines.first()?;
    let mut tree = tree(&timelines, run, commands, &mut graph);
    graph.end = tree.get(&run.pid)?.ended;
    let exits: Vec<_> = timelines.iter().map(|it| &tree[&it.schedule.pid]).map(|it| (it.ended, it.life.end)).collect();
    pipes::link(&mut timelines, &exits, stacks, &mut graph);
    for timeline in &mut timelines {
        let children = link_children(timeline, &mut tree, stacks, &mut graph);
        polls::link(timeline, &children, stacks, &mut graph);
    }
    let context = Context { stacks, native, crowding: crowding(&timelines, &tree, native, cores) };
    let mut timelines: Vec<_> = timelines.into_iter().map(Some).collect();
    for &pid in tree.keys() {
        lay_out(pid, &tree, pid == run.pid, &mut timelines, &context, &mut graph);
    }
    Some(graph)
}

fn tree(timelines: &[Timeline], run: &Run, commands: &[Command], graph: &mut Graph) -> BTreeMap<u32, Process> {
    let mut tree = BTreeMap::new();
    let mut new = |parent, life, has_known_end, command| {
        let (started, ended) = (graph.signal(), graph.signal());
        Process { parent, life, has_known_end, command, rubies: Vec::new(), started, ended, awaited_at: None }
    };
    for (it, place) in commands.iter().zip(0..).filter(|(it, _)| (run.began..run.ended).contains(&it.began)) {
        tree.insert(it.pid, new(it.parent, it.began..it.ended.min(run.ended), true, Some(place)));
    }
    for (place, Timeline { schedule, turns, .. }) in timelines.iter().enumerate() {
        let (began, ended) = (schedule.forked_at.unwrap_or(schedule.attached_at), turns[turns.len() - 1].ended);
        let process = tree.entry(schedule.pid).or_insert_with(|| new(schedule.parent, began..ended, false, None));
        let seen = if schedule.forked_at.is_some() && process.rubies.is_empty() { began } else { process.life.start };
        process.life = seen.min(began)..process.life.end.max(ended);
        process.rubies.push(place);
    }
    let root = tree.entry(run.pid).or_insert_with(|| new(0, 0..0, true, None));
    (root.parent, root.life) = (0, run.began..run.ended.max(root.life.end));
    // One whose parent went unseen, or seems to be younger, is taken for the command's own child.
    let starts: BTreeMap<_, _> = tree.iter().map(|(pid, it)| (*pid, it.life.start)).collect();
    for (pid, process) in tree.iter_mut().filter(|(pid, _)| **pid != run.pid) {
        process.life.start = process.life.start.max(run.began);
        if starts.get(&process.parent).is_none_or(|start| (*start, process.parent) >= (starts[pid], *pid)) {
            process.parent = run.pid;
        }
    }
    tree
}

/// Ties a Ruby to its children's starts and ends. Returns the signal and time of each end.
fn link_children(
    timeline: &mut Timeline,
    tree: &mut BTreeMap<u32, Process>,
    stacks: &Stacks,
    graph: &mut Graph,
) -> Vec<(u32, Nanos)> {
    let (pid, turns) = (timeline.schedule.pid, timeline.turns);
    let life = timeline.schedule.attached_at..turns[turns.len() - 1].ended + 1;
    let reaped =
        timeline.links().filter_map(|(at, link)| if let Link::Reaped { pid } = link { Some((pid, at)) } else { None });
    let reaped: BTreeMap<_, _> = reaped.collect();
    let mut waits: Vec<_> =
        (0..turns.len()).filter(|turn| timeline.wait_before(*turn).is_some_and(|it| it.1 > MILLISECOND)).collect();
    waits.sort_by_key(|turn| turns[*turn].ready);
    let (mut exits, reapers) = (Vec::new(), reaped.values().map(|at| timeline.turn_at(*at)).collect());
    for (child_pid, child) in tree.iter_mut().filter(|(_, it)| it.parent == pid && life.contains(&it.life.start)) {
        timeline.cut_at(child.life.start, Step::Signal(child.started));
        // Nobody can have waited for it before its end, and a wait that blocked tells that end best.
        let reaper =
            reaped.get(child_pid).map(|at| timeline.turn_at(*at)).filter(|it| turns[*it].ended > child.life.start);
        if let Some(turn) = reaper {
            let blocked =
                timeline.wait_before(turn).filter(|it| it.1 > MILLISECOND && it.0.ended < child.life.end + SLACK);
            let is_its_end = blocked.is_some() && (!child.has_known_end || turns[turn].ready < child.life.end + SLACK);
            child.life.end = if is_its_end { turns[turn].ready } else { child.life.end.min(turns[turn].began) }
                .max(child.life.start);
        }
        let near = waits.partition_point(|it| turns[*it].ready < child.life.end - SLACK)..;
        let near = waits[near].iter().copied().take_while(|it| turns[*it].ready <= child.life.end + SLACK);
        let mut best = None;
        for (turn, (before, length)) in
            near.filter_map(|turn| Some((turn, timeline.wait_before(turn)?))).collect::<Vec<_>>()
        {
            let is_for_it = before.ended < child.life.end && before.ended + SLACK >= child.life.start;
            // It read until the command closed its output, or waited with no word of which child.
            let is_unexplained = matches!(before.channel, Some(Channel::Pipe { .. } | Channel::Child))
                && !timeline.waits.contains_key(&turn);
            if is_for_it && is_unexplained && (reaper.is_none() || before.channel != Some(Channel::Child)) {
                child.life.end = child.life.end.min(turns[turn].ready).max(child.life.start);
                timeline.depend(turn, turns[turn].began, (child.ended, child.life.end), SLACK, false);
            }
            let key = (stacks.sites(before.stack).next().is_some(), length, before.stack, before.actor);
            best = best.max(Some(key).filter(|_| {
                is_for_it && (is_unexplained || Some(turn) == reaper || waits_for_thread(before.stack, stacks))
            }));
        }
        let at_reaper =
            reaper.and_then(|turn| timeline.wait_before(turn)).map(|(before, _)| (before.stack, before.actor));
        child.awaited_at = best.map(|it| (it.2, it.3)).or(at_reaper).map(|(stack, actor)| (stack, pid, actor));
        if let Some(turn) = reaper {
            timeline.depend(turn, turns[turn].began, (child.ended, child.life.end), SLACK, false);
            drop_interrupted_waits(timeline, turn, &reapers);
        }
        exits.push((child.ended, child.life.end));
    }
    // Nothing saw these children. One that was over before it was waited for may have ended at any time since the start.
    for at in reaped.iter().filter(|(child, _)| !tree.contains_key(child)).map(|(_, at)| *at) {
        let turn = timeline.turn_at(at);
        if timeline
            .wait_before(turn)
            .is_some_and(|(before, length)| before.channel == Some(Channel::Child) && length <= MILLISECOND)
            && tree.values().all(|it| it.command.is_none())
        {
            let (signal, first) = (graph.signal(), graph.signal());
            timeline.cut(0, life.start, Step::Signal(first));
            let steps = vec![
                Step::Await { signal: first, lag: turns[turn].began - life.start, is_guess: false },
                Step::Signal(signal),
            ];
            graph.actors.push(Actor { steps, pid, ..Actor::default() });
            timeline.cut(turn, turns[turn].began, Step::Await { signal, lag: 0, is_guess: true });
            graph.has_guesses = true;
        }
    }
    exits
}

/// The end of any child, or any signal, wakes a wait for another child, which then begins again.
fn drop_interrupted_waits(timeline: &mut Timeline, mut turn: usize, reapers: &BTreeSet<usize>) {
    let wait = |timeline: &Timeline, turn| timeline.wait_before(turn).map(|(before, _)| (before.stack, before.channel));
    let own = wait(timeline, turn).filter(|it| it.1 == Some(Channel::Child));
    while let Some(before) = timeline.before[turn].filter(|it| own.is_some() && !reapers.contains(it) && wait(timeline, *it) == own) {
        timeline.waits.entry(before).or_default();
        turn = before;
    }
}

fn waits_for_thread(stack: StackId, stacks: &Stacks) -> bool {
    stacks
        .node(stack)
        .is_some_and(|top| ["Thread#join", "Thread#value"].contains(&stacks.frame(top.frame).name.as_str()))
}

fn crowding(
    timelines: &[Timeline],
    tree: &BTreeMap<u32, Process>,
    native: &dyn Fn(StackId) -> bool,
    cores: usize,
) -> Crowding {
    let turns = timelines.iter().flat_map(|it| it.turns).map(|turn| turn.began..turn.ended);
    let natives = timelines.iter().flat_map(|timeline| {
        let waits = (0..timeline.turns.len()).filter_map(|turn| timeline.wait_before(turn));
        waits.filter(|(before, _)| native(before.stack)).map(|(before, length)| before.ended..before.ended + length)
    });
    let start_ups =
        tree.values().filter_map(|it| Some(it.life.start..timelines[*it.rubies.first()?].schedule.attached_at));
    Crowding::of(turns.chain(natives).chain(start_ups).filter(|it| !it.is_empty()), cores)
}

/// A process's life outside its Rubies is one actor. It starts those, and the children that it has meanwhile.
fn lay_out(
    pid: u32,
    tree: &BTreeMap<u32, Process>,
    is_root: bool,
    timelines: &mut [Option<Timeline>],
    context: &Context,
    graph: &mut Graph,
) {
    let process = &tree[&pid];
    // Each start or end of something that it runs, with the step for it.
    let (mut events, mut rubies, mut loadings) = (Vec::new(), Vec::new(), BTreeMap::new());
    for timeline in process.rubies.iter().filter_map(|place| timelines[*place].take()) {
        let (start, end) = (graph.signal(), graph.signal());
        let life = timeline.schedule.attached_at..timeline.turns[timeline.turns.len() - 1].ended;
        events.extend([
            (life.start, Step::Signal(start)),
            (life.end, Step::Await { signal: end, lag: 0, is_guess: false }),
        ]);
        loadings.insert(life.start, timeline.schedule.loading);
        rubies.push(life);
        timeline.lay_out(graph, context, Step::Await { signal: start, lag: 0, is_guess: false }, end);
    }
    let is_its_own =
        |it: &&Process| it.parent == pid && !rubies.iter().any(|life| (life.start..=life.end).contains(&it.life.start));
    for child in tree.values().filter(is_its_own) {
        events.push((child.life.start, Step::Signal(child.started)));
        let ended = Step::Await { signal: child.ended, lag: 0, is_guess: false };
        events.extend(
            (child.life.end <= process.life.end + SLACK).then_some((child.life.end.max(child.life.start), ended)),
        );
    }
    events.sort_by_key(|(at, step)| (*at, matches!(step, Step::Await { .. })));
    events.push((process.life.end, Step::Signal(process.ended)));
    let mut ancestors = std::iter::successors(Some(process), |it| tree.get(&it.parent)).take(tree.len());
    let (stack, owner, actor) = ancestors.find_map(|it| it.awaited_at).unwrap_or((StackId::EMPTY, pid, u32::MAX));
    let mut steps: Vec<_> =
        (!is_root).then_some(Step::Await { signal: process.started, lag: 0, is_guess: false }).into_iter().collect();
    let mut from = process.life.start;
    for (to, step) in events {
        let (length, at) = (to - from, from.midpoint(to));
        if length > 0 && !matches!(step, Step::Await { .. }) {
            let (is_start_up, loading) = loadings.get(&to).map_or((false, 0), |loading| (true, length.min(*loading)));
            let is_command = rubies.is_empty() || (!is_start_up && length > SLACK);
            let (stack, command) = if is_command { (stack, process.command) } else { (StackId::EMPTY, None) };
            let (state, weight) = if is_start_up {
                (State::Native, context.crowding.work(from..to - loading))
            } else {
                (State::OutsideWait, length)
            };
            let place = graph.place(Place { stack, state, weight, at, pid: owner, actor, command });
            steps.push(if is_start_up {
                Step::Native { work: weight, place }
            } else {
                Step::Wait { length, place, since_send: None }
            });
            steps.extend((loading > 0).then_some(Step::Pause { length: loading, keeps_gvl: false }));
            graph.has_pauses |= loading > 0;
        }
        steps.push(step);
        from = from.max(to);
    }
    graph.actors.push(Actor { steps, pid, ..Actor::default() });
}
