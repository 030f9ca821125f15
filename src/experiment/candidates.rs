//! Chooses, among all that takes time, the things that a person can change, each cost once.

use rustc_hash::FxHashMap;

use super::times::{StackTimes, TargetTime, TargetTimes};
use crate::model::cover::{Cover, TargetSet, members};
use crate::model::naming::split_block;
use crate::model::settings::Choice;
use crate::model::tuning::{MOST_CANDIDATES, SMALLEST_CANDIDATE_SHARE};
use crate::model::{FrameId, StackId, Stacks, Target};
use frames::FrameTimes;

mod frames;

pub use frames::{is_launcher, is_plumbing};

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
/// With this share of all time, a cost is the program itself.
const WHOLE_PROGRAM: f64 = 0.85;
/// Of all time, for a method inside a library, and for the loading of a gem.
const NOTABLE_IN_LIBRARY: f64 = 0.015;

/// From the widest to the narrowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grain {
    Frame { depth: u32 },
    Line,
    Call,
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
    let is_whole_run = stack_times.measured.is_none();
    let chooser =
        Chooser { frames: FrameTimes::of(stack_times, stacks), depths: depths(stacks), stacks, choice, is_whole_run };
    // Where things run side by side, it matters for which caller a helper is made faster.
    let is_parallel = is_whole_run && chooser.frames.all > 1.1 * times.baseline_time;
    let mut sized: Vec<_> = (times.targets.iter())
        .filter(|(_, it)| times.share(&it.presence) >= SMALLEST_CANDIDATE_SHARE)
        .filter_map(|(target, it)| Some((target, chooser.grain(target, it)?, it.presence.undisturbed)))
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
        let is_shared = |other: usize| {
            is_parallel && shares[other] * sized[own].2 < INSIDE * sized[other].2 && sized[other].1 != Grain::Query
        };
        let is_part = |other: &usize| {
            sized[*other].1 > grain
                && shares[*other] >= LARGE_PART
                && *sized[*other].0 != Target::Gc
                && (grain >= Grain::Line || !is_shared(*other))
        };
        let parts = (0..sized.len()).filter(is_part).fold(0, |set, other| set | 1 << other);
        let around: Vec<_> =
            kept.iter().filter(|other: &&usize| shares[**other] >= INSIDE).map(|other| sized[*other].1).collect();
        let is_in_frame = grain < Grain::Line && is_whole_run && around.iter().any(|it| *it < Grain::Line);
        let is_buried = grain <= Grain::Line && (around.len() >= 2 || is_in_frame);
        if *target == Target::Gc || (overlaps.share_in(own, parts) < EXPLAINED && !is_buried) {
            kept.push(own);
        }
    }
    // The largest query is worth knowing of, however small.
    let query = kept.iter().skip(MOST_CANDIDATES).copied().find(|it| matches!(targets[*it], Target::Query { .. }));
    kept.into_iter().take(MOST_CANDIDATES).chain(query).map(|own| targets[own].clone()).collect()
}

struct Chooser<'a> {
    frames: FrameTimes<'a>,
    depths: Vec<u32>,
    stacks: &'a Stacks,
    choice: Choice,
    /// Its phases are worth naming, and share their helpers.
    is_whole_run: bool,
}

impl Chooser<'_> {
    /// `None` for what nobody could act on.
    fn grain(&self, target: &Target, seen: &TargetTime) -> Option<Grain> {
        let (frames, time) = (&self.frames, seen.presence.undisturbed);
        let admits = |own| [Choice::All, Choice::Both, own].contains(&self.choice);
        match target {
            Target::Line { file, line } if admits(Choice::Lines) => {
                let in_libraries = frames.in_libraries.get(&(file.as_str(), *line)).copied().unwrap_or(0.0);
                (in_libraries < frames.all / 2.0 || time < WHOLE_PROGRAM * frames.all).then_some(Grain::Line)
            }
            Target::Wait { .. } if admits(Choice::Waits) => Some(Grain::Line),
            Target::Call { .. } if admits(Choice::Waits) => Some(Grain::Call),
            Target::Gc | Target::Query { .. } if self.choice == Choice::All => Some(Grain::Query),
            Target::Method { .. } | Target::Template { .. } if self.choice == Choice::All => self.of_frame(seen),
            _ => None,
        }
    }

    fn of_frame(&self, seen: &TargetTime) -> Option<Grain> {
        let (frames, time, frame) = (&self.frames, seen.presence.undisturbed, self.stacks.frame(seen.frame?));
        let (name, wide) = (frame.name.as_str(), Grain::Frame { depth: self.depths[seen.frame?.0 as usize] });
        let (own, lines) = frames.own.get(name).map_or((0.0, 0), |(own, lines)| (*own / time, lines.len()));
        let share_of = |times: &FxHashMap<&str, f64>| times.get(name).map_or(0.0, |part| part / frames.all);
        match () {
            () if time >= WHOLE_PROGRAM * frames.all && (frame.has_source() || frame.as_section().is_some()) => None,
            () if frame.as_section().is_some() => {
                frame.as_section().is_some_and(|(kind, _)| !["host", "association"].contains(&kind)).then_some(wide)
            }
            () if frame.is_top_level() => {
                (share_of(&frames.loading) >= NOTABLE_IN_LIBRARY).then_some(Grain::LibraryCall)
            }
            () if frame.in_scope => {
                let passed_on = frames.passed_on.get(name).map_or(0.0, |part| part / time);
                let is_entry = name.ends_with("#perform") || name.ends_with("#call");
                let is_wide = seen.presence.running >= WRAPPER_SHARE * frames.running;
                let wraps = own < 0.5
                    && ((!self.is_whole_run && (is_wide || is_entry)) || (passed_on >= PASSED_ON && frame.is_method()));
                (!wraps).then_some(wide)
            }
            // One of Ruby's own loops is changed where it is written.
            () if is_plumbing(name) || (frame.iterates() && !frame.has_source()) => None,
            () if own >= EXPLAINED && lines >= MANY_LINES => Some(Grain::LibraryCall),
            () => {
                let inner = share_of(&frames.innermost);
                (inner >= NOTABLE_IN_LIBRARY && inner * frames.all >= time / 2.0).then_some(Grain::LibraryCall)
            }
        }
    }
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

    /// Each stack is frames with their lines, and its milliseconds of running. `Lib` is a gem, and `Integer` is Ruby's.
    fn chosen(samples: &[(&[(&str, u32)], i64)]) -> Vec<String> {
        let (mut stacks, mut times) = (Stacks::default(), StackTimes::default());
        times.enter(Stage::Baseline, 0);
        for (frames, time) in samples {
            let stack = frames.iter().fold(StackId::EMPTY, |parent, &(name, line)| {
                let file = match &name[..1] {
                    "S" => QUERY_FILE.into(),
                    "I" => "<internal:numeric>".into(),
                    letter => format!("/{letter}"),
                };
                let in_scope = !name.starts_with("Lib") && file.starts_with('/');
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

    #[test]
    fn a_loop_of_rubys_own_never_hides_the_lines_that_it_is_written_in() {
        let loops = ["A#a", "B#b", "C#c", "D#d"].map(|name| [(name, 1), ("Integer#times", 1)]);
        let samples: Vec<_> = loops.iter().zip([400, 60, 50, 40]).map(|(it, time)| (&it[..], time)).collect();
        assert_eq!(chosen(&samples), ["/A:1", "/B:1", "/C:1", "/D:1"]);
    }
}
