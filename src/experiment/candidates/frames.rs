//! What lies below each method and line: the application's own code, a library's, or its callers' blocks.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{FrameId, StackId, split_block};
use crate::experiment::times::StackTimes;
use crate::model::{Frame, Stacks, State};

/// A line with this share of all time in a library's Ruby code has that library's methods listed too.
const OPENED_FROM: f64 = 0.3;

type Lines = FxHashSet<(FrameId, u32)>;

pub struct FrameTimes<'a> {
    /// By name: a method's time with no other application code below it, and the lines that this was at.
    pub own: BTreeMap<&'a str, (f64, Lines)>,
    /// By name: a method's time in templates, and in its callers' blocks.
    pub passed_on: FxHashMap<&'a str, f64>,
    /// By line: its time in libraries' Ruby code.
    pub in_libraries: FxHashMap<(&'a str, u32), f64>,
    /// By name: the time of a library's method as the innermost Ruby code, where no line of the application's explains it.
    pub innermost: FxHashMap<&'a str, f64>,
    /// By name: the time of a library's file that the application or Bundler has asked for.
    pub loading: FxHashMap<&'a str, f64>,
    pub running: f64,
    pub all: f64,
}

impl<'a> FrameTimes<'a> {
    pub fn of(times: &StackTimes, stacks: &'a Stacks) -> Self {
        // For each stack, its innermost application line, and the method that this called.
        let is_method = stacks.per_frame(Frame::is_method);
        let places = stacks.derive((StackId::EMPTY, None), |(site, callee), id, node| match stacks.frame(node.frame) {
            frame if frame.in_scope && node.line > 0 => (id, None),
            _ => (site, callee.or(is_method(node).then_some(node.frame))),
        });
        let (mut by_place, mut running) = (FxHashMap::<_, f64>::default(), 0.0);
        for (stack, state, it) in
            times.each().filter(|(_, state, _)| !matches!(state, State::GvlWait | State::LockWait))
        {
            running += if matches!(state, State::OutsideWait | State::Native) { 0.0 } else { it.undisturbed };
            let (site, callee) = places[stack.index()];
            if let Some(site) = stacks.node(site) {
                *by_place.entry((site.frame, site.line, callee)).or_default() += it.undisturbed;
            }
        }
        let mut own = BTreeMap::<_, (f64, FxHashSet<_>)>::new();
        for ((frame, line, callee), time) in by_place {
            let names = [Some(frame), callee].into_iter().flatten().map(|it| split_block(&stacks.frame(it).name).1);
            for name in names {
                let (sum, lines) = own.entry(name).or_default();
                *sum += time;
                lines.insert((frame, line));
            }
        }
        let (in_libraries, innermost, loading) = Default::default();
        let mut it =
            Self { own, passed_on: passed_on(times, stacks), in_libraries, innermost, loading, running, all: 1.0 };
        it.look_into_libraries(times, stacks);
        it
    }

    fn look_into_libraries(&mut self, times: &StackTimes, stacks: &'a Stacks) {
        #[derive(Clone, Copy, Default)]
        struct Below {
            site: StackId,
            method: Option<FrameId>,
            loading: Option<FrameId>,
        }
        let loads = stacks.per_frame(|frame| frame.name.starts_with("<top ") && !is_launcher(frame));
        let below = stacks.derive(Below::default(), |above, id, node| match stacks.frame(node.frame) {
            frame if frame.in_scope => Below { site: id, ..Below::default() },
            _ if loads(node) => Below { loading: above.loading.or(Some(node.frame)), ..above },
            frame if frame.has_source() => Below { method: Some(node.frame), ..above },
            _ => above,
        });
        let line_of = |site| stacks.node(site).map(|it| (stacks.frame(it.frame).file.as_str(), it.line));
        let own = || times.each().filter(|(_, state, _)| !matches!(state, State::GvlWait | State::LockWait));
        for (stack, _, it) in own().filter(|(stack, ..)| *stack != StackId::EMPTY) {
            self.all += it.undisturbed;
            let Below { site, method, loading } = below[stack.index()];
            if let Some(line) = line_of(site).filter(|_| method.or(loading).is_some()) {
                *self.in_libraries.entry(line).or_default() += it.undisturbed;
            }
        }
        for (stack, state, it) in own() {
            let Below { site, method, loading } = below[stack.index()];
            let is_opened = line_of(site).map_or(state != State::OutsideWait, |line| {
                self.in_libraries.get(&line).is_some_and(|time| *time >= OPENED_FROM * self.all)
            });
            let (times, frame) = if loading.is_some() {
                (&mut self.loading, loading)
            } else {
                (&mut self.innermost, method.filter(|_| is_opened))
            };
            frame.into_iter().for_each(|frame| {
                *times.entry(split_block(&stacks.frame(frame).name).1).or_default() += it.undisturbed
            });
        }
    }
}

/// A command's own file, which lasts as long as the program.
pub fn is_launcher(frame: &Frame) -> bool {
    !frame.file.ends_with(".rb") || frame.file.ends_with("/rails/commands.rb")
}

/// What such a method costs is always some other code's doing.
pub fn is_plumbing(name: &str) -> bool {
    let (owner, method) = name.rsplit_once(['#', '.']).unwrap_or_default();
    ["Enumerable", "Class", "BasicObject", "Proc"].contains(&owner)
        || ["method_missing", "each", "map", "loop", "send", "call"].contains(&method)
        || ["require", "require_relative", "load"].contains(&method)
}

fn passed_on<'a>(times: &StackTimes, stacks: &'a Stacks) -> FxHashMap<&'a str, f64> {
    const FARTHEST_CALLER: usize = 64;
    let (mut names, mut counted) = (IndexSet::new(), Vec::new());
    let facts = stacks.per_frame(|frame| {
        let (block, name) = split_block(&frame.name);
        (names.insert_full(name).0, !block.is_empty(), frame.is_template())
    });
    let own_frames =
        stacks.derive(StackId::EMPTY, |above, id, node| if stacks.frame(node.frame).in_scope { id } else { above });
    let (mut by_stack, mut passed_on) = (FxHashMap::<_, f64>::default(), FxHashMap::<_, f64>::default());
    for (stack, _, it) in times.each().filter(|(_, state, _)| !matches!(state, State::GvlWait | State::LockWait)) {
        *by_stack.entry(own_frames[stack.index()]).or_default() += it.undisturbed;
    }
    for (stack, time) in by_stack {
        // Outwards: the methods whose blocks are running below, and whether a template is.
        let (mut block_owners, mut is_above_template) = (Vec::new(), false);
        counted.clear();
        for node in std::iter::successors(stacks.node(stack), |node| stacks.node(own_frames[node.parent.index()])) {
            let (name, is_block, is_template) = facts(node);
            if is_block {
                // A stored block, such as a scope or a callback, has no caller of that name to return to.
                let mut callers = stacks.walk(node.parent).take(FARTHEST_CALLER).map(&facts);
                block_owners.extend(callers.any(|(caller, is_block, _)| caller == name && !is_block).then_some(name));
                continue;
            }
            block_owners.retain(|owner| *owner != name);
            if (is_above_template || !block_owners.is_empty()) && !counted.contains(&name) {
                counted.push(name);
                *passed_on.entry(name).or_default() += time;
            }
            is_above_template |= is_template;
        }
    }
    drop(facts);
    passed_on.into_iter().map(|(name, time)| (names[name], time)).collect()
}
