//! The tree of a run's processes: who starts whom, and who waits for whom.

use std::collections::BTreeMap;

use super::graph::{Actor, Crowding, Graph, Step};
use super::lives::{Process, SLACK};
use super::threads::{Context, Timeline};
use super::{children, pipes, polls, pools};
use crate::Nanos;
use crate::model::runs::{Command, Run};
use crate::model::schedule::Schedule;
use crate::model::{StackId, Stacks, State};
use crate::replay::Place;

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
        let children = children::link(timeline, &mut tree, stacks, &mut graph);
        polls::link(timeline, &children, stacks, &mut graph);
    }
    let context = Context { stacks, native, crowding: crowding(&timelines, &tree, native, cores) };
    let mut timelines: Vec<_> = timelines.into_iter().map(Some).collect();
    for &pid in tree.keys() {
        lay_out(pid, &tree, pid == run.pid, &mut timelines, &context, &mut graph);
    }
    pools::share_out(&mut graph);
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
        // Its start is known only to within a look, and a Ruby starts nothing while the profiler loads.
        let parents = timelines.iter().map(|it| it.schedule).filter(|it| it.pid == process.parent);
        let attached = parents
            .filter(|it| (it.attached_at - it.loading - SLACK / 4..it.attached_at).contains(&process.life.start));
        process.life.start =
            attached.map(|it| it.attached_at.min(process.life.end)).next().unwrap_or(process.life.start).max(run.began);
        if starts.get(&process.parent).is_none_or(|start| (*start, process.parent) >= (starts[pid], *pid)) {
            process.parent = run.pid;
        }
    }
    tree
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
    if let Some(ruby) = pipeline_partner(process, tree) {
        steps.push(Step::Await { signal: ruby.ended, lag: (process.life.end - ruby.life.end).max(0), is_guess: false });
        from = process.life.end;
    }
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

/// A command that starts and ends with a Ruby beside it is a filter in that Ruby's pipeline, and lasts as long.
fn pipeline_partner<'a>(process: &Process, tree: &'a BTreeMap<u32, Process>) -> Option<&'a Process> {
    let is_near = |one: Nanos, other: Nanos| (one - other).abs() <= SLACK / 2;
    let is_filter = process.rubies.is_empty() && process.life.end - process.life.start > 2 * SLACK;
    let mut rubies = tree.values().filter(|it| is_filter && it.parent == process.parent && !it.rubies.is_empty());
    rubies.find(|it| is_near(it.life.start, process.life.start) && is_near(it.life.end, process.life.end))
}
