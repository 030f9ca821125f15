//! Threads that take jobs from one queue. Whichever is free takes the next, so each job becomes an actor
//! of its own. A process that only serves those jobs is split likewise.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::graph::{Actor, Graph, Step};
use crate::{MILLISECOND, Nanos};

pub fn share_out(graph: &mut Graph) {
    let mut queues = BTreeMap::<_, Vec<usize>>::new();
    for (place, actor) in graph.actors.iter().enumerate() {
        let mut counts = BTreeMap::<_, usize>::new();
        actor.steps.iter().filter_map(take).for_each(|(queue, _)| *counts.entry(queue).or_default() += 1);
        let usual = counts.into_iter().max_by_key(|it| it.1);
        usual.into_iter().for_each(|(queue, _)| queues.entry((actor.process, queue)).or_default().push(place));
    }
    let first_job = graph.actors.len();
    queues
        .into_iter()
        .filter(|(_, workers)| workers.len() > 1)
        .for_each(|((_, queue), workers)| split_workers(graph, queue, &workers));
    let mut senders = FxHashMap::default();
    for (job, actor) in graph.actors.iter().enumerate().skip(first_job) {
        senders.extend(actor.steps.iter().filter_map(|step| {
            if let Step::Signal(signal) = step { Some((*signal, (actor.process, job))) } else { None }
        }));
    }
    (0..first_job).filter(|_| !senders.is_empty()).for_each(|actor| split_server(graph, actor, &senders));
}

fn take(step: &Step) -> Option<(u32, Nanos)> {
    if let Step::Take { queue, at } = *step { Some((queue, at)) } else { None }
}

fn after(signal: u32) -> Step {
    Step::Await { signal, lag: 0, is_guess: false }
}

fn split_workers(graph: &mut Graph, queue: u32, workers: &[usize]) {
    let (pool, mut jobs) = (graph.pools as u32, Vec::new());
    graph.pools += 1;
    for &worker in workers {
        let actor = &mut graph.actors[worker];
        let mut dismissal = None;
        while let Some((place, at)) = actor
            .steps
            .iter()
            .enumerate()
            .rev()
            .find_map(|(place, it)| Some((place, take(it).filter(|it| it.0 == queue)?.1)))
        {
            // The wait for a job is that job's, and holds up no other.
            let has_waited = matches!(
                actor.steps[..place],
                [.., Step::Await { .. } | Step::Idle(_), Step::Run { work: ..MILLISECOND, .. }]
            );
            let mut steps = actor.steps.split_off(if has_waited && place > 2 { place - 2 } else { place });
            steps.extend(dismissal.replace(Step::Dismiss(pool)));
            jobs.push((at, Actor { steps, ..*actor }));
        }
        actor.steps.push(Step::Dismiss(pool));
    }
    // What a worker does once the queue is empty comes after every job.
    jobs.sort_by_key(|(at, job)| (job.steps.last() != Some(&Step::Dismiss(pool)), *at));
    let mut last = None;
    for (_, mut job) in jobs {
        let started = graph.signal();
        job.steps
            .splice(..0, last.replace(started).map(after).into_iter().chain([Step::Hire(pool), Step::Signal(started)]));
        graph.actors.push(job);
    }
}

/// `senders` has the process and the job of each signal that a job sends.
fn split_server(graph: &mut Graph, server: usize, senders: &FxHashMap<u32, (usize, usize)>) {
    let Actor { ref steps, process, pid, number } = graph.actors[server];
    let client = |step: &Step| {
        if let Step::Await { signal, .. } = step {
            senders.get(signal).filter(|it| it.0 != process).map(|it| it.1)
        } else {
            None
        }
    };
    let mut starts: Vec<_> =
        steps.iter().enumerate().filter_map(|(place, step)| Some((place, client(step)?))).collect();
    starts.dedup_by_key(|(_, job)| *job);
    if starts.len() < 2 || number.is_none() {
        return;
    }
    let (ready, mut others_done) = (graph.signal(), Vec::new());
    // The last part ends the process, after its last answer.
    let mut last = graph.actors[server].steps.split_off(starts.pop().map_or(0, |it| it.0));
    let mut parts: Vec<_> =
        starts.iter().rev().map(|(place, _)| graph.actors[server].steps.split_off(*place)).collect();
    for part in &mut parts {
        let done = graph.signal();
        part.push(Step::Signal(done));
        others_done.push(after(done));
    }
    last.splice(last.len() - 1..last.len() - 1, others_done);
    graph.actors[server].steps.push(Step::Signal(ready));
    for mut steps in parts.into_iter().chain([last]) {
        steps.insert(0, after(ready));
        graph.actors.push(Actor { steps, process: graph.processes, pid, number });
        graph.processes += 1;
    }
}
