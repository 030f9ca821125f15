//! The chain of work and waits that the end of a run waited for.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Nanos;
use crate::model::{Node, StackId};
use crate::replay::{CriticalPath, WholeReplay};
use crate::store::load::Recording;
use crate::words::location;

/// A smaller share of the run is left out.
const SMALLEST_STEP: f64 = 0.02;
/// A method with this share of the path only wraps the rest.
const WRAPS: f64 = 0.9;

#[derive(Debug, Serialize)]
pub struct Path {
    /// The time in which at most one thread, process or command was at work.
    pub serial_ns: Nanos,
    pub length_ns: Nanos,
    /// In the order in which each first comes.
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub name: String,
    /// The thread or process.
    pub by: String,
    pub time_ns: Nanos,
}

impl Path {
    pub(super) fn of(recording: &Recording, replay: &WholeReplay) -> Option<Self> {
        let (CriticalPath { steps: parts, serial, length }, stacks) =
            (replay.critical_path()?, &recording.profile.stacks);
        let places = || parts.iter().flat_map(|part| part.places.iter().map(move |place| (part, place)));
        let is_named = stacks.per_frame(|frame| frame.as_section().is_some() || (frame.in_scope && frame.is_method()));
        let (mut by_stack, mut totals) =
            (FxHashMap::<_, Nanos>::default(), FxHashMap::<_, (Nanos, StackId)>::default());
        places().for_each(|(_, it)| *by_stack.entry(it.stack).or_default() += it.weight);
        for (&stack, time) in &by_stack {
            for node in stacks.walk(stack).filter(|node| is_named(node)) {
                let (total, last) = totals.entry(node.frame).or_default();
                *total += if std::mem::replace(last, stack) == stack { 0 } else { *time };
            }
        }
        let wraps = |node: &Node| totals.get(&node.frame).is_some_and(|it| it.0 as f64 >= WRAPS * length as f64);
        // The outermost of the application's methods, or else its innermost line.
        let names = stacks.derive((StackId::EMPTY, false), |(above, is_final), id, node| match is_named(node) {
            is_named if is_final || (is_named && wraps(node)) => (above, is_final),
            true => (id, true),
            false => (if stacks.frame(node.frame).in_scope { id } else { above }, false),
        });
        let mut steps = IndexMap::<_, Nanos>::default();
        for (part, place) in places() {
            let key = if place.stack == StackId::EMPTY && place.command.is_none() {
                None
            } else {
                Some(names[place.stack.index()])
            };
            *steps.entry((part.pid, part.actor, place.command, key)).or_default() += place.weight;
        }
        let mut named = IndexMap::<_, Nanos>::default();
        for ((pid, actor, command, key), time) in steps {
            *named.entry((name(command, key, recording), who(pid, actor, command, recording))).or_default() += time;
        }
        let notable = named.into_iter().filter(|(_, time)| *time as f64 >= SMALLEST_STEP * length as f64);
        Some(Self {
            serial_ns: serial,
            length_ns: length,
            steps: notable.map(|((name, by), time_ns)| Step { name, by, time_ns }).collect(),
        })
    }
}

fn name(command: Option<u32>, key: Option<(StackId, bool)>, recording: &Recording) -> String {
    let stacks = &recording.profile.stacks;
    match (command, key.map(|(stack, is_method)| (stacks.node(stack), is_method))) {
        (Some(command), _) => format!("the command {}", recording.commands[command as usize].program),
        (None, None) => "starting and ending Ruby".into(),
        (None, Some((None, _))) => "libraries".into(),
        (None, Some((Some(node), true))) => stacks.frame(node.frame).name.clone(),
        (None, Some((Some(node), false))) => {
            location(&stacks.frame(node.frame).file, node.line, &recording.header.directory)
        }
    }
}

fn who(pid: u32, actor: Option<u32>, command: Option<u32>, recording: &Recording) -> String {
    let thread = recording.profile.threads.iter().find(|it| it.pid == pid && it.number == actor && actor.is_some());
    let thread = thread.map_or("main", |it| it.name.as_str());
    match () {
        () if command.is_some() => format!("process {pid}"),
        () if recording.pids.len() > recording.runs.len() => format!("process {pid}, {thread}"),
        () => thread.into(),
    }
}
