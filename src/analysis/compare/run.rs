//! One run of one variant, boiled down.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::answers::Answers;
use super::figures::{Figures, Measure};
use super::moved::Methods;
use crate::analysis::shape::Shape;
use crate::analysis::units::Index;
use crate::model::tuning::{COLD_SHARE, PARALLEL_SLOT};
use crate::model::units::Unit;
use crate::model::{Kind, Measurement, Profile, Sample, StackId, State};
use crate::store::load::Recording;
use crate::{Nanos, Result};

/// Of the whole command, as its parent saw it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub wall: Nanos,
    pub cpu: Nanos,
}

#[derive(Default)]
pub struct Route {
    pub count: u64,
    pub means: Figures,
    /// Their places in the profile.
    samples: Vec<usize>,
}

/// Each route's share of the requests.
pub type Mix = BTreeMap<String, f64>;

#[derive(Default)]
pub struct Run {
    pub(super) whole: Figures,
    pub(super) routes: BTreeMap<String, Route>,
    /// `request` or `job`, for a server.
    pub(super) serves: Option<String>,
    pub(super) points: Vec<Measurement>,
    pub(super) answers: Answers,
    pub(super) warnings: Vec<String>,
    profile: Profile,
    directory: String,
}

fn waited(sample: &Sample) -> Nanos {
    if matches!(sample.state, State::LockWait | State::OutsideWait) { (sample.weight - sample.cpu).max(0) } else { 0 }
}

/// A sample of running code stands for wall time, which on a shared core is far more than its CPU time.
fn leave_out_time_off_the_core(Recording { profile, usage, .. }: &mut Recording) {
    let (running, others): (Vec<_>, Vec<_>) =
        profile.samples.iter_mut().partition(|it| matches!(it.state, State::Running | State::Collecting));
    let [sampled, elsewhere] = [&running, &others].map(|samples| samples.iter().map(|it| it.cpu as f64).sum::<f64>());
    let share = (usage.iter().map(|it| it.cpu as f64).sum::<f64>() - elsewhere) / sampled;
    if share > 0.0 && share < 1.0 {
        running.into_iter().for_each(|it| it.cpu = (share * it.cpu as f64) as Nanos);
    }
}

impl Run {
    /// A recording that `is_cut` has seen only some of the objects and the memory.
    pub fn of(mut recording: Recording, timing: Timing, has_load: bool, is_cut: bool) -> Result<Self> {
        let measure = |point| {
            let tally = recording.visits.get(&point).filter(|tally| tally.timed_visits > 0)?;
            Some(Measurement::new(point, tally.timed_visits, tally.time))
        };
        let points = recording.points_by_interest().into_iter().filter_map(measure).collect();
        let (warnings, is_suite) = (recording.warnings.clone(), recording.is_suite());
        leave_out_time_off_the_core(&mut recording);
        recording.header.kind = Kind::Sample;
        Shape::default().apply(&mut recording)?;

        let Recording { profile, header, .. } = recording;
        let is_there = |whole: &&str| profile.units.iter().any(|unit| unit.whole == *whole);
        let kind = ["examples", "requests", "jobs"].into_iter().find(is_there).unwrap_or_default();
        let is_server = (recording.is_server || has_load) && !is_suite && !["examples", ""].contains(&kind);
        let mut whole = Figures::default();
        (whole[Measure::Wall], whole[Measure::Cpu]) = (Some(timing.wall as f64), Some(timing.cpu as f64));
        if !recording.pids.is_empty() && !is_cut {
            whole[Measure::Objects] = Some(recording.objects as f64).filter(|it| *it > 0.0);
            whole[Measure::PeakMemory] = Some(recording.resident_bytes as f64).filter(|it| *it > 0.0);
            whole[Measure::Parallelism] = parallelism(&profile);
        }
        Ok(Self {
            whole,
            routes: routes(&profile, kind, if is_server { COLD_SHARE } else { 0.0 }),
            serves: is_server.then(|| kind.trim_end_matches('s').into()),
            answers: if is_suite { Answers::default() } else { Answers::of(&profile.units) },
            points,
            warnings,
            profile,
            directory: header.directory,
        })
    }

    pub(super) fn for_each_unit(&self, mix: &Mix) -> Figures {
        let mean = |at: usize| mix.iter().map(|(name, share)| Some(share * self.routes[name].means.0[at]?)).sum();
        Figures(std::array::from_fn(mean))
    }

    /// For the whole run, or for each request of a mix.
    fn costs(&self, mix: Option<&Mix>, cost: fn(&Sample) -> Nanos) -> Vec<(StackId, Nanos)> {
        let scaled = move |it: &Sample, scale: f64| (it.stack, (scale * cost(it) as f64).round() as Nanos);
        let of_route = |(name, share): (&String, &f64)| {
            let (route, share) = (&self.routes[name], *share);
            route.samples.iter().map(move |at| scaled(&self.profile.samples[*at], share / route.count as f64))
        };
        match mix {
            Some(mix) => mix.iter().flat_map(of_route).collect(),
            None => self.profile.samples.iter().map(|it| scaled(it, 1.0)).collect(),
        }
    }

    /// Time in the queue for a core or the GVL is left out.
    pub(super) fn methods(&self, mix: Option<&Mix>) -> Methods {
        Methods::of(&self.profile.stacks, &self.costs(mix, |it| it.cpu + waited(it)), &self.directory)
    }

    /// By the method or query that waits.
    pub(super) fn waits(&self, mix: Option<&Mix>) -> BTreeMap<String, Nanos> {
        let (stacks, mut waits) = (&self.profile.stacks, BTreeMap::new());
        for (stack, time) in self.costs(mix, waited).into_iter().filter(|(_, time)| *time > 0) {
            let name = stacks.node(stack).map_or("", |node| &stacks.frame(node.frame).name);
            *waits.entry(name.into()).or_default() += time;
        }
        waits
    }
}

/// Both variants are weighed alike, so that one that happens to get more of a dear route does not seem slower.
pub fn mix([old, new]: &[Run; 2]) -> Mix {
    let shared =
        old.routes.iter().filter_map(|(name, it)| Some((name, (it.count + new.routes.get(name)?.count) as f64)));
    let all: f64 = shared.clone().map(|(_, count)| count).sum();
    shared.map(|(name, count)| (name.clone(), count / all)).collect()
}

/// Without the first `cold` share of them, nor any that failed.
fn routes(profile: &Profile, kind: &str, cold: f64) -> BTreeMap<String, Route> {
    let mut units: Vec<_> = profile.units.iter().enumerate().filter(|(_, it)| it.whole == kind).collect();
    units.sort_by_key(|(_, it)| it.began);
    units.drain(..(cold * units.len() as f64) as usize);
    units.retain(|(_, it)| !it.detail.has_failed);

    let (mut samples, index) = (vec![Vec::new(); profile.units.len()], Index::of_kind(profile, kind));
    for (place, it) in profile.samples.iter().enumerate() {
        index.unit_at(it.thread, it.middle()).into_iter().for_each(|unit| samples[unit].push(place));
    }
    // A collection falls on any request, so each is charged by the objects that it made.
    let total = |figure: fn(&Unit) -> f64| units.iter().map(|(_, it)| figure(it)).sum::<f64>();
    let (collecting, objects) = (total(|it| it.detail.gc_cpu as f64), total(|it| it.objects as f64));
    let collected = |it: &Unit| match objects > 0.0 {
        true => collecting * it.objects as f64 / objects - it.detail.gc_cpu as f64,
        false => 0.0,
    };
    let mut routes = BTreeMap::<String, Route>::new();
    for (place, unit) in &units {
        let route = routes.entry(unit.part.clone()).or_default();
        let figures = [
            (Measure::Wall, unit.length() as f64 + collected(unit)),
            (Measure::Cpu, unit.detail.cpu as f64 + collected(unit)),
            (Measure::Objects, unit.objects as f64),
            (Measure::Queries, unit.queries.into()),
        ];
        route.count += 1;
        for (measure, figure) in figures {
            let mean = route.means[measure].get_or_insert(0.0);
            *mean += (figure - *mean) / route.count as f64;
        }
        route.samples.append(&mut samples[*place]);
    }
    routes
}

/// How many processes, and threads in native code, were at work at once.
fn parallelism(profile: &Profile) -> Option<f64> {
    let mut lanes = FxHashSet::default();
    for it in profile.samples.iter().filter(|it| matches!(it.state, State::Running | State::Native)) {
        let lane = (profile.threads[it.thread as usize].pid, (it.state == State::Native).then_some(it.thread));
        // A slot's edge is one moment, which work that takes turns cannot share.
        let edges = (it.at - it.weight) / PARALLEL_SLOT..it.at / PARALLEL_SLOT;
        lanes.extend(edges.map(|edge| (edge, lane)));
    }
    let edges: FxHashSet<_> = lanes.iter().map(|(edge, _)| edge).collect();
    (!edges.is_empty()).then(|| lanes.len() as f64 / edges.len() as f64)
}
