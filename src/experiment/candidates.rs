//! Chooses, among all that takes time, the things that a person can change, each cost once.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::times::{StackTimes, TargetTimes};
use crate::model::cover::{Cover, TargetSet, members};
use crate::model::naming::split_block;
use crate::model::settings::Choice;
use crate::model::tuning::{MOST_CANDIDATES, SMALLEST_CANDIDATE_SHARE};
use crate::model::{FrameId, StackId, Stacks, State, Target};

/// A frame under which this much of all running time passes, mostly in other code, wraps the rest.
const WRAPPER_SHARE: f64 = 0.25;
/// So does a method with this much of its time in templates, or in blocks that its callers gave it.
const PASSED_ON: f64 = 1.0 / 3.0;
/// A cost is left to its parts when those that are each `LARGE_PART` of it make up `EXPLAINED`.
const LARGE_PART: f64 = 0.2;
const EXPLAINED: f64 = 2.0 / 3.0;
/// With this much of its time in another, a cost lies inside that one.
const INSIDE: f64 = 0.8;
/// A library call is a cost of its own once it is made from this many lines.
const MANY_LINES: usize = 4;

/// From the widest to the narrowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grain {
    Frame { depth: u32 },
    Line,
    LibraryCall,
    Query,
}

/// How the time of some targets overlaps.
pub struct Overlaps(FxHashMap<TargetSet, f64>);

impl Overlaps {
    pub fn of(targets: &[Target], times: &StackTimes, stacks: &Stacks) -> Self {
        let (cover, mut groups) = (Cover::of(targets, stacks), FxHashMap::default());
        times
            .each()
            .for_each(|(stack, state, it)| *groups.entry(cover.at(stack, state)).or_default() += it.undisturbed);
        Self(groups)
    }

    /// The part of target `own`'s time that is in any of `others`.
    pub fn share_in(&self, own: usize, others: TargetSet) -> f64 {
        let groups = self.0.iter().filter(|(set, _)| *set >> own & 1 == 1);
        let (inside, whole) = groups.fold((0.0, 0.0), |(inside, whole), (set, time)| {
            (if set & others == 0 { inside } else { inside + time }, whole + time)
        });
        inside / f64::max(whole, 1.0)
    }

    /// The same, for each other target alone.
    pub fn shares(&self, own: usize) -> [f64; Cover::MOST_TARGETS] {
        let mut times = [0.0; Cover::MOST_TARGETS];
        for (set, time) in self.0.iter().filter(|(set, _)| *set >> own & 1 == 1) {
            members(*set).for_each(|other| times[other] += time);
        }
        let whole = times[own].max(1.0);
        times.map(|time| time / whole)
    }
}

/// Largest first.
pub fn choose(stack_times: &StackTimes, times: &TargetTimes, stacks: &Stacks, choice: Choice) -> Vec<Target> {
    let (frames, depths) = (FrameTimes::of(stack_times, stacks), depths(stacks));
    let mut sized: Vec<_> = (times.targets.iter())
        .filter(|(_, it)| times.share(&it.presence) >= SMALLEST_CANDIDATE_SHARE)
        .filter_map(|(target, it)| {
            let grain = match (target, choice) {
                (Target::Line { .. }, Choice::All | Choice::Both | Choice::Lines) => Grain::Line,
                (Target::Wait { .. }, Choice::All | Choice::Both | Choice::Waits) => Grain::Line,
                (Target::Gc | Target::Query { .. }, Choice::All) => Grain::Query,
                (Target::Method { name } | Target::Template { name }, Choice::All) => {
                    let frame = it.frame?;
                    let (own, lines) =
                        frames.own.get(name.as_str()).map_or((0.0, 0), |(own, lines)| (*own, lines.len()));
                    let own = own / it.presence.undisturbed;
                    if stacks.frame(frame).in_scope {
                        let passed_on =
                            frames.passed_on.get(name.as_str()).map_or(0.0, |time| time / it.presence.undisturbed);
                        let is_entry = name.ends_with("#perform") || name.ends_with("#call");
                        let is_wide = it.presence.running >= WRAPPER_SHARE * frames.running;
                        let wraps = own < 0.5
                            && (is_wide || is_entry || (passed_on >= PASSED_ON && stacks.frame(frame).is_method()));
                        (!wraps).then_some(Grain::Frame { depth: depths[frame.0 as usize] })?
                    } else {
                        (own >= EXPLAINED && lines >= MANY_LINES && !is_plumbing(name)).then_some(Grain::LibraryCall)?
                    }
                }
                _ => return None,
            };
            Some((target, grain, it.presence.undisturbed))
        })
        .collect();
    sized.sort_by(|one, other| other.2.total_cmp(&one.2));
    // Methods at every depth would crowd the narrower kinds out.
    let mut frames_left = Cover::MOST_TARGETS / 2;
    sized.retain(|(_, grain, _)| {
        !matches!(grain, Grain::Frame { .. }) || frames_left.checked_sub(1).map(|it| frames_left = it).is_some()
    });
    sized.truncate(Cover::MOST_TARGETS);

    let targets: Vec<_> = sized.iter().map(|it| it.0.clone()).collect();
    let (overlaps, mut kept) = (Overlaps::of(&targets, stack_times, stacks), Vec::new());
    for (own, &(target, grain, _)) in sized.iter().enumerate() {
        let shares = overlaps.shares(own);
        let is_part =
            |other: &usize| sized[*other].1 > grain && shares[*other] >= LARGE_PART && *sized[*other].0 != Target::Gc;
        let parts = (0..sized.len()).filter(is_part).fold(0, |set, other| set | 1 << other);
        let is_buried =
            grain <= Grain::Line && kept.iter().filter(|other: &&usize| shares[**other] >= INSIDE).count() >= 2;
        if *target == Target::Gc || (overlaps.share_in(own, parts) < EXPLAINED && !is_buried) {
            kept.push(own);
        }
    }
    // The largest query is worth knowing of, however small.
    let query = kept.iter().skip(MOST_CANDIDATES).copied().find(|it| matches!(targets[*it], Target::Query { .. }));
    kept.into_iter().take(MOST_CANDIDATES).chain(query).map(|own| targets[own].clone()).collect()
}

type Lines = FxHashSet<(FrameId, u32)>;

struct FrameTimes<'a> {
    /// By name: a method's time with no other application code below it, and the lines that this was at.
    own: BTreeMap<&'a str, (f64, Lines)>,
    /// By name: a method's time in templates, and in its callers' blocks.
    passed_on: FxHashMap<&'a str, f64>,
    running: f64,
}

impl<'a> FrameTimes<'a> {
    fn of(times: &StackTimes, stacks: &'a Stacks) -> Self {
        // For each stack, its innermost application line, and the method that this called.
        let places = stacks.derive((StackId::EMPTY, None), |(site, callee), id, node| match stacks.frame(node.frame) {
            frame if frame.in_scope && node.line > 0 => (id, None),
            frame => (site, callee.or(frame.is_method().then_some(node.frame))),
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
        Self { own, passed_on: passed_on(times, stacks), running }
    }
}

/// What such a method costs is always some other code's doing.
fn is_plumbing(name: &str) -> bool {
    let (owner, method) = name.rsplit_once(['#', '.']).unwrap_or_default();
    ["Enumerable", "Class", "BasicObject", "Proc"].contains(&owner)
        || ["method_missing", "each", "map", "send", "call"].contains(&method)
}

fn passed_on<'a>(times: &StackTimes, stacks: &'a Stacks) -> FxHashMap<&'a str, f64> {
    let (mut passed_on, mut counted) = (FxHashMap::default(), Vec::new());
    let own_frames =
        stacks.derive(StackId::EMPTY, |above, id, node| if stacks.frame(node.frame).in_scope { id } else { above });
    let mut by_stack = FxHashMap::<_, f64>::default();
    for (stack, _, it) in times.each().filter(|(_, state, _)| !matches!(state, State::GvlWait | State::LockWait)) {
        *by_stack.entry(own_frames[stack.index()]).or_default() += it.undisturbed;
    }
    for (stack, time) in by_stack {
        // Outwards: the methods whose blocks are running below, and whether a template is.
        let (mut block_owners, mut is_above_template) = (Vec::new(), false);
        counted.clear();
        for node in std::iter::successors(stacks.node(stack), |node| stacks.node(own_frames[node.parent.index()])) {
            let frame = stacks.frame(node.frame);
            let (block, name) = split_block(&frame.name);
            if !block.is_empty() {
                // A stored block, such as a scope or a callback, has no caller of that name to return to.
                block_owners.extend(is_called_from(stacks, node.parent, name).then_some(name));
                continue;
            }
            block_owners.retain(|owner| *owner != name);
            if (is_above_template || !block_owners.is_empty()) && !counted.contains(&name) {
                counted.push(name);
                *passed_on.entry(name).or_default() += time;
            }
            is_above_template |= frame.is_template();
        }
    }
    passed_on
}

fn is_called_from(stacks: &Stacks, stack: StackId, name: &str) -> bool {
    const FARTHEST: usize = 64;
    stacks.walk(stack).take(FARTHEST).any(|node| stacks.frame(node.frame).name == name)
}

/// For each frame, its mean depth.
fn depths(stacks: &Stacks) -> Vec<u32> {
    let mut sums = vec![(0, 0); stacks.frames().len()];
    stacks.derive(0_u64, |above, _, node| {
        let (sum, count) = &mut sums[node.frame.0 as usize];
        (*sum, *count) = (*sum + above, *count + 1);
        above + 1
    });
    sums.into_iter().map(|(sum, count): (u64, u64)| (sum / count.max(1)) as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Frame, Node, QUERY_FILE, Sample, Stage};
    use crate::{MILLISECOND, SECOND};

    /// Each stack is frames with their lines, and its milliseconds of running. `Lib` is no application code.
    fn chosen(samples: &[(&[(&str, u32)], i64)]) -> Vec<String> {
        let (mut stacks, mut times) = (Stacks::default(), StackTimes::default());
        times.enter(Stage::Baseline, 0);
        for (frames, time) in samples {
            let stack = frames.iter().fold(StackId::EMPTY, |parent, &(name, line)| {
                let file = if name.starts_with("SELECT") { QUERY_FILE.into() } else { format!("/{}", &name[..1]) };
                let in_scope = !name.starts_with("Lib") && file != QUERY_FILE;
                let frame = stacks.intern_frame(Frame { name: name.into(), file, line: 1, in_scope });
                stacks.intern(Node { parent, frame, line })
            });
            times.add(&Sample { stack, at: SECOND, weight: time * MILLISECOND, ..Sample::default() }, 1);
        }
        times.enter(Stage::Idle, SECOND);
        choose(&times, &times.by_target(&stacks), &stacks, Choice::All).iter().map(Target::label).collect()
    }

    #[test]
    fn a_cost_is_named_once_at_its_narrowest_and_what_wraps_everything_not_at_all() {
        let deep: &[_] = &[("W#wrap", 1), ("A#a", 1), ("B#b", 1), ("C#c", 7)];
        let query: &[_] = &[("W#wrap", 1), ("D#d", 3), ("Lib#find", 1), ("SELECT ?", 0)];
        assert_eq!(chosen(&[(deep, 200), (query, 100)]), ["/C:7", "SELECT ?"]);
    }

    #[test]
    fn thinly_spread_costs_go_by_their_method_or_their_library_call() {
        let own: Vec<_> = (1..=10).map(|line| [("A#a", line)]).collect();
        let translated: Vec<_> = ["B#b", "C#c", "D#d", "E#e"].map(|name| [(name, 1), ("Lib.t", 1)]).into();
        let samples: Vec<_> =
            own.iter().map(|it| (&it[..], 3)).chain(translated.iter().map(|it| (&it[..], 20))).collect();
        assert_eq!(chosen(&samples), ["Lib.t", "A#a"]);
    }
}
