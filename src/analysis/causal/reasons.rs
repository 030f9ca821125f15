//! Why a target is slow: how often it runs, what it spends its time in, and who calls it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Basis;
use crate::Nanos;
use crate::analysis::outside::{is_in_database, is_service, waits_for};
use crate::experiment::candidates::is_plumbing;
use crate::model::cover::{Cover, members};
use crate::model::naming::split_block;
use crate::model::schedule::{Mark, Marked};
use crate::model::{Frame, FrameId, StackId, Stacks, State, Target, observations};

const MOST_PARTS: usize = 3;
/// A smaller part of a target is not worth a word.
const SMALLEST_PART: f64 = 0.05;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Reasons {
    /// Where they were counted: for a query, or a method that was watched.
    pub calls_per_visit: Option<f64>,
    pub waits_per_visit: Option<f64>,
    /// Its dearest lines or callees.
    pub parts: Vec<Part>,
    /// The application's lines above it, for what is not itself one of those.
    pub callers: Vec<Part>,
    /// Of a query's time. The rest is Ruby's.
    pub database_share: Option<f64>,
    pub waits_for: Option<String>,
    /// What looks like a wait is native code, at work without the GVL.
    pub is_native_work: bool,
    #[serde(skip)]
    pub is_call_to_service: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Of the target's time.
    pub share: f64,
}

/// On the way down a stack: the target's own innermost line, what that calls, and the application's line above.
#[derive(Clone, Copy, Default)]
struct Trail {
    line: StackId,
    callee: Option<FrameId>,
    site: StackId,
    caller: StackId,
}

/// `visits` is how many fell in the time that the basis has.
pub(super) fn explain(results: Vec<(&Target, &mut Reasons)>, basis: &Basis, visits: f64) {
    let (recording, stacks) = (basis.recording, basis.stacks());
    let cover = Cover::of(&results.iter().map(|it| it.0.clone()).collect::<Vec<_>>(), stacks);
    let watched = observations::calls(&recording.observations);
    let mut times = vec![Vec::new(); results.len()];
    for (stack, state, presence) in basis.stack_times.each().filter(|(.., it)| it.undisturbed > 0.0) {
        members(cover.at(stack, state)).for_each(|bit| times[bit].push((stack, state, presence.undisturbed)));
    }
    for ((target, own), mut times) in results.into_iter().zip(times) {
        times.sort_by_key(|it| (it.0, it.1 as u8));
        let Some(seen) = basis.times.targets.get(target).filter(|_| !times.is_empty()) else { continue };
        let frame = seen.frame.map(|frame| stacks.frame(frame));
        let mut reasons = Reasons::of(target, frame, &times, stacks);
        reasons.waits_per_visit = Some(seen.presence.waits / visits).filter(|it| it.is_normal());
        reasons.calls_per_visit = match target {
            Target::Query { .. } => queries_per_visit(target, basis, visits),
            Target::Method { name } | Target::Template { name } if basis.stack_times.measured.is_some() => {
                watched.get(name.as_str()).and_then(observations::Calls::per_unit)
            }
            _ => None,
        };
        if let Some(program) = command(target, basis) {
            reasons.waits_for = Some(format!("the command {program}"));
        }
        *own = reasons;
    }
}

impl Reasons {
    pub fn of(target: &Target, frame: Option<&Frame>, times: &[(StackId, State, f64)], stacks: &Stacks) -> Self {
        let (trails, all) = (trails(target, stacks), times.iter().map(|it| it.2).sum::<f64>());
        let share = |test: &dyn Fn(StackId, State) -> bool| {
            times.iter().filter(|it| test(it.0, it.1)).map(|it| it.2).sum::<f64>() / all
        };
        let waits = times.iter().filter(|it| it.1 == State::OutsideWait).max_by(|one, other| one.2.total_cmp(&other.2));
        let is_a_wait = share(&|_, state| state == State::OutsideWait) >= 0.5;
        let waits_for = waits.filter(|_| is_a_wait).and_then(|it| waits_for(it.0, stacks));
        let is_own = frame.is_some_and(|it| it.in_scope);
        let line_of = |id: StackId| stacks.node(id).map(|it| (it.frame, it.line));
        let parts = |trail: Trail, state| {
            let line = line_of(trail.line).filter(|_| is_own && target.location().is_none());
            (line, trail.callee.filter(|_| state != State::Collecting))
        };
        let callers =
            |trail: Trail, _| (line_of(if trail.line == StackId::EMPTY { trail.site } else { trail.caller }), None);
        let largest = |key: &dyn Fn(Trail, State) -> Key| {
            largest(times.iter().map(|it| (key(trails[it.0.index()], it.1), it.2 / all)), stacks)
        };
        let is_query = matches!(target, Target::Query { .. });
        let explains_itself = is_query || *target == Target::Gc || (is_a_wait && target.location().is_some());
        Self {
            parts: if explains_itself { Vec::new() } else { largest(&parts) },
            callers: if is_own && !matches!(target, Target::Wait { .. }) { Vec::new() } else { largest(&callers) },
            database_share: is_query.then(|| share(&|stack, state| is_in_database(stack, state, stacks))),
            is_native_work: share(&|_, state| state == State::Native) >= 0.5,
            is_call_to_service: is_a_wait && is_service(waits_for.as_deref()),
            waits_for,
            ..Self::default()
        }
    }
}

fn trails(target: &Target, stacks: &Stacks) -> Vec<Trail> {
    let is_own: Vec<_> = (stacks.frames().iter())
        .map(|frame| match target {
            Target::Method { name } | Target::Template { name } => {
                split_block(&frame.name).1 == name || target.stands_for(frame)
            }
            _ => target.location().is_some_and(|(file, _)| frame.file == file),
        })
        .collect();
    let is_telling: Vec<_> = stacks
        .frames()
        .iter()
        .map(|it| Target::of_frame(it).is_some() && !is_plumbing(&it.name) && !it.file.starts_with('<'))
        .collect();
    stacks.derive(Trail::default(), |above, id, node| {
        let site = if node.line > 0 && stacks.frame(node.frame).in_scope { id } else { above.site };
        if is_own[node.frame.0 as usize] && target.location().is_none_or(|(_, line)| line == node.line) {
            let caller = if above.line == StackId::EMPTY { above.site } else { above.caller };
            return Trail { line: id, callee: None, site, caller };
        }
        let callee = (above.line != StackId::EMPTY && is_telling[node.frame.0 as usize]).then_some(node.frame);
        Trail { callee: above.callee.or(callee), site, ..above }
    })
}

/// A line, and what is called there.
type Key = (Option<(FrameId, u32)>, Option<FrameId>);

/// A line is one part, and goes by its dearest callee.
fn largest(shares: impl Iterator<Item = (Key, f64)>, stacks: &Stacks) -> Vec<Part> {
    let mut groups = BTreeMap::<_, BTreeMap<_, f64>>::new();
    for ((line, callee), share) in shares.filter(|(key, _)| *key != (None, None)) {
        let (line, callee) =
            (line.map(|(frame, line)| (&stacks.frame(frame).file, line)), callee.map(|it| &stacks.frame(it).name));
        *groups.entry((line, callee.filter(|_| line.is_none()))).or_default().entry(callee).or_default() += share;
    }
    type Line<'a> = Option<(&'a String, u32)>;
    let part = |((line, _), callees): ((Line, _), BTreeMap<Option<&String>, f64>)| {
        let share: f64 = callees.values().sum();
        let name = callees.into_iter().find(|(_, part)| *part >= share / 2.0).and_then(|it| it.0.cloned());
        Part { name, file: line.map(|it| it.0.clone()), line: line.map(|it| it.1), share }
    };
    let mut parts: Vec<_> = groups.into_iter().map(part).filter(|it| it.share >= SMALLEST_PART).collect();
    parts.sort_by(|one, other| other.share.total_cmp(&one.share));
    parts.truncate(MOST_PARTS);
    parts
}

fn queries_per_visit(target: &Target, basis: &Basis, visits: f64) -> Option<f64> {
    let (stacks, stretches) = (basis.stacks(), &basis.stack_times.undisturbed);
    let is_own: Vec<_> = stacks
        .frames()
        .iter()
        .map(|it| it.is_query() && (it.name == target.label() || target.stands_for(it)))
        .collect();
    let is_counted = |at: Nanos| stretches.is_empty() || stretches.iter().any(|it| it.contains(&at));
    let is_sent = |mark: &&Mark| match mark.what {
        Marked::Query { stack, .. } => {
            stacks.node(stack).is_some_and(|top| is_own[top.frame.0 as usize]) && is_counted(mark.at)
        }
        _ => false,
    };
    let count = basis.recording.schedule.processes.iter().flat_map(|process| &process.marks).filter(is_sent).count();
    Some(count as f64 / visits).filter(|it| it.is_normal())
}

/// The program that most of a target's time goes to, if that is not Ruby.
fn command<'a>(target: &Target, basis: &Basis<'a>) -> Option<&'a str> {
    let mut commands = basis.replay?.places().iter().filter(|place| place.command.is_some()).peekable();
    commands.peek()?;
    let (cover, mut times) = (Cover::of(std::slice::from_ref(target), basis.stacks()), BTreeMap::<&str, Nanos>::new());
    for place in commands.filter(|it| cover.at(it.stack, it.state) != 0) {
        *times.entry(&basis.recording.commands[place.command? as usize].program).or_default() += place.weight;
    }
    let half = basis.times.targets.get(target)?.presence.undisturbed / 3.0;
    times.into_iter().filter(|(_, time)| *time as f64 >= half).max_by_key(|it| it.1).map(|it| it.0)
}
