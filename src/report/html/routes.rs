//! Who calls each target, and which queries repeat: in the whole program, and in each route or job by itself.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::causal::{Causal, PointResult, Reasons};
use crate::analysis::fixes::RepeatedQuery;
use crate::analysis::units::Index;
use crate::model::cover::{Cover, members};
use crate::model::tuning::MANY_QUERIES;
use crate::model::units::{IntervalKind, Unit};
use crate::model::{Node, Point, StackId, Stacks, State, Target};
use crate::store::load::Recording;

type Times = Vec<(StackId, State, f64)>;
/// A statement, and the line that sent it.
type Sender<'a> = (&'a str, Option<(&'a str, u32)>);

pub struct Routes<'a> {
    recording: &'a Recording,
    /// By the name of a route's point, which is empty for the whole program.
    times: BTreeMap<String, BTreeMap<Target, Times>>,
    /// For each unit, how often it sent each query, and how many of those were cached.
    sends: Vec<FxHashMap<Sender<'a>, [u32; 2]>>,
    /// The stacks with only the application's methods, and for each recorded stack its place there.
    paths: Stacks,
    in_application: Vec<StackId>,
}

fn point_name(unit: &Unit) -> String {
    format!("{}: {}", unit.whole, unit.part)
}

impl<'a> Routes<'a> {
    pub fn of(recording: &'a Recording, causal: &Causal) -> Self {
        let (stacks, mut paths, index) = (&recording.profile.stacks, Stacks::default(), Index::of(&recording.profile));
        let in_application = stacks.derive(StackId::EMPTY, |parent, _, node| {
            let frame = stacks.frame(node.frame);
            let is_kept = frame.in_scope && !frame.is_block();
            if is_kept { paths.intern(Node { parent, frame: node.frame, line: 0 }) } else { parent }
        });
        let targets = causal.points.iter().flat_map(|point| &point.targets).map(|it| it.target.clone());
        let times = times_by_route(recording, &index, &Vec::from_iter(targets.collect::<BTreeSet<_>>()));
        Self { recording, times, sends: sends(recording, &index), paths, in_application }
    }

    fn times(&self, name: &str, target: &Target) -> Option<&Times> {
        self.times.get(name)?.get(target)
    }

    /// The application's methods above it on the path where it spends most time, outermost first.
    pub fn usual_callers(&self, point: &Point, target: &Target) -> Vec<&'a str> {
        let times = self.times(&point.name, target).or_else(|| self.times("", target));
        let mut by_path = BTreeMap::<StackId, f64>::new();
        for (stack, _, time) in times.filter(|_| *target != Target::Gc).into_iter().flatten() {
            *by_path.entry(self.in_application[stack.index()]).or_default() += time;
        }
        let usual = by_path.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default().0;
        let frames: Vec<_> =
            self.paths.walk(usual).map(|node| self.recording.profile.stacks.frame(node.frame)).collect();
        (frames.into_iter().rev())
            .take_while(|frame| !target.stands_for(frame) && Target::of_frame(frame).as_ref() != Some(target))
            .map(|frame| frame.name.as_str())
            .collect()
    }

    /// Leaves a route's targets with the callers that they have in that route.
    pub fn narrow_callers(&self, result: &mut PointResult) {
        let has_several = |reasons: &Reasons| reasons.callers.first().is_some_and(|it| it.share < 0.995);
        for it in result.targets.iter_mut().filter(|it| has_several(&it.reasons)) {
            if let Some(times) = self.times(&result.point.name, &it.target) {
                it.reasons.callers = Reasons::of(&it.target, None, times, &self.recording.profile.stacks).callers;
            }
        }
    }

    /// For a route, those that its own requests repeat. A batch's gain is the whole program's, so it is left out.
    pub fn repeated(&self, point: &Point, all: &[RepeatedQuery]) -> Vec<RepeatedQuery> {
        if !point.is_part() {
            return all.to_vec();
        }
        let units = self.recording.profile.units.iter().zip(&self.sends);
        let own: Vec<_> = units.filter(|(unit, _)| point_name(unit) == point.name).map(|it| it.1).collect();
        let in_route = |query: &RepeatedQuery| {
            let sender = (query.name.as_str(), query.file.as_deref().zip(query.line));
            let counts: Vec<_> =
                own.iter().filter_map(|it| it.get(&sender).copied()).filter(|it| it[0] >= MANY_QUERIES).collect();
            let [per_request, cached_per_request] =
                [0, 1].map(|kind| counts.iter().map(|it| f64::from(it[kind])).sum::<f64>() / counts.len() as f64);
            let share_of_requests = counts.len() as f64 / own.len() as f64;
            let row =
                RepeatedQuery { per_request, cached_per_request, share_of_requests, batched: None, ..query.clone() };
            (!counts.is_empty()).then_some(row)
        };
        all.iter().filter_map(in_route).collect()
    }
}

fn times_by_route(
    recording: &Recording,
    index: &Index,
    targets: &[Target],
) -> BTreeMap<String, BTreeMap<Target, Times>> {
    let (profile, mut sums) = (&recording.profile, FxHashMap::<_, f64>::default());
    let names: Vec<_> = profile.units.iter().map(point_name).collect();
    for it in &profile.samples {
        if let Some(unit) = index.unit_at(it.thread, it.middle()) {
            *sums.entry((names[unit].as_str(), it.stack, it.state)).or_default() += it.weight as f64;
        }
    }
    sums.extend(recording.stack_times.each().map(|(stack, state, presence)| (("", stack, state), presence.total)));
    let mut times = BTreeMap::<&str, Vec<Times>>::new();
    for (chunk, some) in targets.chunks(Cover::MOST_TARGETS).enumerate() {
        let cover = Cover::of(some, &profile.stacks);
        for (&(name, stack, state), &time) in &sums {
            let own = times.entry(name).or_insert_with(|| vec![Vec::new(); targets.len()]);
            members(cover.at(stack, state))
                .for_each(|bit| own[chunk * Cover::MOST_TARGETS + bit].push((stack, state, time)));
        }
    }
    let named = |own: Vec<Times>| targets.iter().cloned().zip(own).filter(|it| !it.1.is_empty()).collect();
    times.into_iter().map(|(name, own)| (name.into(), named(own))).collect()
}

fn sends<'a>(Recording { profile, .. }: &'a Recording, index: &Index) -> Vec<FxHashMap<Sender<'a>, [u32; 2]>> {
    let (stacks, mut sends) = (&profile.stacks, vec![FxHashMap::<_, [u32; 2]>::default(); profile.units.len()]);
    for it in profile.intervals.iter().filter(|it| it.kind.is_query()) {
        let unit = index.unit_of_actor(it.pid, it.actor, it.began.midpoint(it.ended));
        let Some((unit, top)) = unit.zip(stacks.node(it.stack)) else { continue };
        let site = stacks.sites(it.stack).next().map(|site| (stacks.frame(site.frame).file.as_str(), site.line));
        let [all, cached] = sends[unit].entry((stacks.frame(top.frame).name.as_str(), site)).or_default();
        (*all, *cached) = (*all + 1, *cached + u32::from(it.kind == IntervalKind::CachedQuery));
    }
    sends
}
