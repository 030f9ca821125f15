//! A test suite: what it loads, and its slowest tests, files, hooks, `let`s and factories.

use std::cmp::Reverse;
use std::ops::Range;

use indexmap::IndexSet;
use serde::Serialize;

use super::{Basis, PointResult, TargetResult};
use crate::Nanos;
use crate::analysis::units::Index;
use crate::model::Frame;
use crate::model::cover::{Cover, members};
use crate::model::naming::short_path;
use crate::model::runs::Run;
use crate::model::units::Unit;
use crate::replay::{Place, Replayed, WholeReplay};
use crate::store::load::Recording;

/// Of each kind.
const MOST_ROWS: usize = 10;
const HOOK_METHODS: [&str; 6] =
    ["setup", "teardown", "before_setup", "after_setup", "before_teardown", "after_teardown"];

#[derive(Debug, Serialize)]
pub struct Suite {
    /// In one run.
    pub count: usize,
    /// From the command's start to the first test.
    pub load_ns: Nanos,
    pub tests: Vec<SuiteRow>,
    pub files: Vec<SuiteRow>,
    pub hooks: Vec<SuiteRow>,
    pub lets: Vec<SuiteRow>,
    pub factories: Vec<SuiteRow>,
}

#[derive(Debug, Serialize)]
pub struct SuiteRow {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// In one run.
    pub time_ns: Nanos,
    /// By how much the run would be shorter without it, replayed.
    pub saves_ns: Option<Nanos>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Hook,
    Let,
    Factory,
}

/// A name, and where it is written.
type Name<'a> = (String, &'a str, u32);

/// The `examples` point has the whole run's answers, as shares of the time from the first test to the last.
pub(super) fn points(basis: &Basis, replay: &WholeReplay, whole_run: &PointResult) -> Vec<PointResult> {
    let recording = basis.recording;
    let spans: Vec<_> = spans(recording).map(|(_, span)| span).collect();
    let in_tests: Vec<_> = replay.places().iter().filter(|it| spans.iter().any(|span| span.contains(&it.at))).collect();
    let factor = (replay.length() * replay.runs() as Nanos) as f64
        / spans.iter().map(|it| it.end - it.start).sum::<Nanos>().max(1) as f64;
    let mut scaled = Vec::new();
    for results in whole_run.targets.chunks(Cover::MOST_TARGETS) {
        let cover = Cover::of(&results.iter().map(|it| it.target.clone()).collect::<Vec<_>>(), basis.stacks());
        let mut times = vec![0.0; results.len()];
        in_tests
            .iter()
            .for_each(|it| members(cover.at(it.stack, it.state)).for_each(|bit| times[bit] += it.weight as f64));
        for (result, time) in results.iter().zip(times) {
            let all = basis.times.targets.get(&result.target).map_or(0.0, |it| it.presence.total);
            scaled.push(TargetResult { overlaps: Vec::new(), ..result.scaled(factor * time / all.max(1.0)) });
        }
    }
    scaled.sort_by(TargetResult::rank);
    let mut points: Vec<_> =
        recording.points_by_interest().into_iter().map(|it| PointResult::without_targets(it, recording)).collect();
    points.sort_by_key(|it| it.point.name != "examples");
    points.first_mut().into_iter().for_each(|it| it.targets = std::mem::take(&mut scaled));
    points
}

/// Each whole run, with the time from its first test to its last.
fn spans(recording: &Recording) -> impl Iterator<Item = (&Run, Range<Nanos>)> {
    recording.runs.iter().filter(|run| run.is_whole).filter_map(|run| {
        let tests = || tests(recording).filter(|it| (run.began..run.ended).contains(&it.began));
        Some((run, tests().map(|it| it.began).min()?..tests().map(|it| it.ended).max()?))
    })
}

fn tests(recording: &Recording) -> impl Iterator<Item = &Unit> {
    recording.profile.units.iter().filter(|unit| unit.whole == "examples")
}

impl Suite {
    pub(super) fn of(recording: &Recording, replay: &WholeReplay) -> Option<Self> {
        let loads: Vec<_> = spans(recording).map(|(run, span)| span.start - run.began).collect();
        let load_ns = loads.iter().sum::<Nanos>().checked_div(loads.len() as Nanos)?;
        let (profile, directory) = (&recording.profile, &recording.header.directory);
        let index = Index::of_kind(profile, "examples");
        let in_test: Vec<_> = replay.places().iter().map(|it| index.unit_of_actor(it.pid, it.actor, it.at)).collect();
        let by_test = |name: fn(&Unit, &str) -> (String, u32)| {
            let mut names = IndexSet::<Name>::default();
            let numbers: Vec<_> = (profile.units.iter().map(|it| (name(it, directory), it.detail.file.as_str())))
                .map(|((name, line), file)| names.insert_full((name, file, line)).0)
                .collect();
            rows(replay, &names, |place, _| in_test[place].map(|unit| numbers[unit]))
        };
        let [hooks, lets, factories] = [Role::Hook, Role::Let, Role::Factory].map(|role| {
            let (names, by_stack) = parts(recording, role);
            rows(replay, &names, |_, place| by_stack[place.stack.index()].map(|it| it as usize))
        });
        Some(Self {
            count: tests(recording).count() / recording.runs.len().max(1),
            load_ns,
            tests: by_test(|test, _| (test.name().into(), test.detail.line)),
            files: by_test(|test, directory| (short_path(&test.detail.file, directory).into(), 1)),
            hooks,
            lets,
            factories,
        })
    }

    pub(super) fn without_savings(mut self) -> Self {
        let rows = [&mut self.tests, &mut self.files, &mut self.hooks, &mut self.lets, &mut self.factories];
        rows.into_iter().flatten().for_each(|row| row.saves_ns = None);
        self
    }
}

/// `owner` gives the place among `names` of what a place is in.
fn rows(replay: &WholeReplay, names: &IndexSet<Name>, owner: impl Fn(usize, &Place) -> Option<usize>) -> Vec<SuiteRow> {
    let owners: Vec<_> = replay.places().iter().enumerate().map(|(index, place)| owner(index, place)).collect();
    let mut times: Vec<_> = (0..names.len()).map(|name| (0, name)).collect();
    replay
        .places()
        .iter()
        .zip(&owners)
        .for_each(|(place, owner)| owner.iter().for_each(|it| times[*it].0 += place.weight));
    times.sort_by_key(|(time, name)| (Reverse(*time), *name));
    let row = |(time, place): (Nanos, usize)| {
        let (name, file, line) = &names[place];
        let file = Some((*file).to_owned()).filter(|it| !it.is_empty());
        let saves_ns = replay.saving(owners.iter().map(|owner| *owner == Some(place)));
        SuiteRow {
            name: name.clone(),
            line: file.as_ref().map(|_| *line),
            file,
            time_ns: time / replay.runs() as Nanos,
            saves_ns,
        }
    };
    times.into_iter().filter(|(time, name)| *time > 0 && !names[*name].0.is_empty()).take(MOST_ROWS).map(row).collect()
}

/// For each stack, the outermost hook, `let` or factory that it is in.
fn parts(recording: &Recording, role: Role) -> (IndexSet<Name<'_>>, Vec<Option<u32>>) {
    #[derive(Clone, Copy, Default)]
    struct Above {
        part: Option<u32>,
        /// The framework is about to run one.
        is_announced: bool,
    }
    let (stacks, mut names, mut known) = (&recording.profile.stacks, IndexSet::default(), Vec::new());
    known.resize(stacks.frames().len(), [None; 2]);
    let announces: Vec<_> = stacks.frames().iter().map(|frame| announces(frame) == Some(role)).collect();
    // An `around` hook is not to blame for the test inside it.
    let leaves: Vec<_> = stacks.frames().iter().map(|it| it.name == "RSpec::Core::Example::Procsy#call").collect();
    let found = stacks.derive(Above::default(), |above, _, node| {
        let (frame, place) = (stacks.frame(node.frame), node.frame.0 as usize);
        if leaves[place] || above.part.is_some() {
            return if leaves[place] { Above::default() } else { above };
        }
        let is_announced = above.is_announced && frame.in_scope;
        let name = || {
            name(frame, role, is_announced, recording)
                .map(|it| names.insert_full((it, frame.file.as_str(), frame.line)).0 as u32)
        };
        let part = *known[place][usize::from(is_announced)].get_or_insert_with(name);
        Above { part, is_announced: announces[place] || (above.is_announced && !frame.in_scope) }
    });
    (names, found.into_iter().map(|it| it.part).collect())
}

fn announces(frame: &Frame) -> Option<Role> {
    match frame.owner_and_method() {
        (owner, "run" | "execute_with") if owner.starts_with("RSpec::Core::Hooks::") && owner.ends_with("Hook") => {
            Some(Role::Hook)
        }
        (owner, "fetch_or_store") if owner.starts_with("RSpec::Core::MemoizedHelpers") => Some(Role::Let),
        _ => None,
    }
}

/// A block goes by its first line, as `let(:user)`.
fn name(frame: &Frame, role: Role, is_announced: bool, recording: &Recording) -> Option<String> {
    let starts: &[&str] = match role {
        Role::Factory => return frame.as_section().filter(|(kind, _)| *kind == "factory").map(|it| it.1.into()),
        Role::Hook if frame.in_scope && frame.is_method() => {
            return HOOK_METHODS.contains(&frame.owner_and_method().1).then(|| frame.name.clone());
        }
        Role::Hook => &["before", "after", "around", "setup", "teardown"],
        Role::Let => &["let", "let!", "subject", "subject!"],
    };
    let heading = recording.source_line(&frame.file, frame.line).filter(|_| frame.in_scope && frame.is_block());
    let heading = heading.map(|it| it.split(['{', '|']).next().unwrap_or(it).split(" do").next().unwrap_or(it).trim());
    let is_fitting = |heading: &&str| {
        let call = heading.split(['(', ' ']).next().unwrap_or_default();
        starts.contains(&call.rsplit('.').next().unwrap_or(call))
    };
    heading
        .filter(is_fitting)
        .or(is_announced.then_some(if role == Role::Hook { "hook" } else { "let" }))
        .map(String::from)
}
