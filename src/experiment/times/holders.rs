//! The lock or pool that a line runs under, as its stacks show it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Presence, TargetTimes};
use crate::model::{Frame, StackId, Stacks, State, Target};

/// Of the locks that one stack holds, only so many of the innermost are considered.
const MOST_HELD: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct HeldResource {
    /// `lock` or `pool`.
    pub kind: &'static str,
    /// The method that holds it around a block.
    pub name: String,
    /// The application line that called that method.
    pub file: String,
    pub line: u32,
}

/// For each line or wait, what it holds for most of its time. Of several, the one most waited for.
/// One that nobody waited for holds nothing up.
pub fn find(
    by_stack: &FxHashMap<(StackId, State), Presence>,
    stacks: &Stacks,
    times: &TargetTimes,
) -> BTreeMap<Target, HeldResource> {
    let kinds: Vec<_> = stacks.frames().iter().map(Frame::holds).collect();
    // For each stack, its innermost frame that holds something.
    let innermost = stacks.derive(
        StackId::EMPTY,
        |above, id, node| {
            if kinds[node.frame.0 as usize].is_some() { id } else { above }
        },
    );
    let mut held = BTreeMap::<Target, BTreeMap<HeldResource, f64>>::new();
    for (&(stack, state), presence) in
        by_stack.iter().filter(|((stack, _), _)| innermost[stack.index()] != StackId::EMPTY)
    {
        let query = stacks.node(stack).map(|top| stacks.frame(top.frame)).filter(|top| top.is_query());
        let Some(site) = stacks.sites(stack).next() else { continue };
        let (file, line) = (stacks.frame(site.frame).file.clone(), site.line);
        let target = match state {
            State::Running | State::Collecting => Target::Line { file, line },
            State::OutsideWait | State::Native => Target::Wait { file, line },
            State::GvlWait | State::LockWait => continue,
        };
        let target = query.and_then(Target::of_frame).unwrap_or(target);
        let holding = std::iter::successors(stacks.node(innermost[stack.index()]), |node| {
            stacks.node(innermost[node.parent.index()])
        });
        let mut holders: Vec<_> = holding
            .take(MOST_HELD)
            .filter_map(|node| {
                let (kind, caller) = (kinds[node.frame.0 as usize]?, stacks.sites(node.parent).next()?);
                let (name, file) = (stacks.frame(node.frame).name.clone(), stacks.frame(caller.frame).file.clone());
                Some(HeldResource { kind, name, file, line: caller.line })
            })
            .collect();
        holders.dedup();
        let held = held.entry(target).or_default();
        holders.into_iter().for_each(|holder| *held.entry(holder).or_default() += presence.total);
    }
    let contention =
        |it: &HeldResource| times.blocked.get(&(it.file.clone(), it.line)).map_or(0, |wait| wait.presence.total as u64);
    let usual = |(target, holders): (Target, BTreeMap<HeldResource, f64>)| {
        let half = times.targets.get(&target)?.presence.total / 2.0;
        let usual = holders.into_iter().filter(|(_, time)| *time >= half).map(|(holder, _)| holder);
        Some((target, usual.max_by_key(contention).filter(|it| contention(it) > 0)?))
    };
    held.into_iter().filter_map(usual).collect()
}
