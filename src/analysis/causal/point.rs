//! The targets of one progress point, ranked.

use serde::Serialize;

use super::doubts::Doubt;
use super::target::Findings;
use super::{Basis, Evidence, TargetResult, reasons, tails};
use crate::Nanos;
use crate::analysis::effect::Effect;
use crate::analysis::pace::Pace;
use crate::experiment::candidates::Overlaps;
use crate::experiment::estimate::{Measure, Pairs, Verdict, add_pairs};
use crate::model::cover::Cover;
use crate::model::tuning::LARGE_GAIN;
use crate::model::units::Unit;
use crate::model::{Point, PointType, Tags, Target};
use crate::replay::WholeReplay;
use crate::store::load::Recording;

/// Two targets overlap when one has this much of its time in the other.
const NOTABLE_OVERLAP: f64 = 0.25;
const MOST_TOGETHER: usize = 3;
/// So many of the best say why they are slow.
const MOST_EXPLAINED: usize = 16;

#[derive(Debug, Serialize)]
pub struct PointResult {
    #[serde(flatten)]
    pub point: Point,
    pub visits: u64,
    /// The time per visit, span or run, with no experiment running.
    pub baseline_ns: Option<Nanos>,
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub targets: Vec<TargetResult>,
    pub together: Option<Together>,
}

/// The first `count` targets, all changed at once. It is replayed.
#[derive(Debug, Serialize)]
pub struct Together {
    pub count: usize,
    #[serde(flatten)]
    pub effect: Effect,
}

impl PointResult {
    pub(super) fn without_targets(point: Point, recording: &Recording) -> Self {
        let (pace, visits) = (Pace::of(&point, recording), recording.visits.get(&point).map_or(0, |it| it.visits));
        let ([p50_ns, p99_ns], baseline_ns) = (pace.percentiles, pace.time.map(|time| time as Nanos));
        Self { point, visits, baseline_ns, p50_ns, p99_ns, targets: Vec::new(), together: None }
    }

    /// With `has_links`, its threads wait for one another.
    pub(super) fn of(point: Point, basis: &Basis, has_links: bool) -> Self {
        let (recording, speedups) = (basis.recording, &basis.question.speedups);
        let pairs = [Measure::WorkOrVisits, Measure::Visits].map(|measure| {
            let mut pairs = Pairs::new();
            add_pairs(&mut pairs, &recording.trials, &point, measure);
            pairs.remove(&Target::Control);
            pairs.values_mut().for_each(|it| it.retain(|speedup, _| speedups.is_empty() || speedups.contains(speedup)));
            pairs
        });
        let result = |target: &Target| {
            let findings = Findings {
                pairs: pairs.each_ref().map(|pairs| pairs.get(target)),
                replayed: basis.curves.get(&point).and_then(|curves| curves.get(target)),
                rivals: pairs[0].len(),
            };
            let mut it = TargetResult::of(target, &findings, basis)?;
            if point.kind == PointType::Latency {
                (it.p50, it.p99) =
                    tails::effects(&recording.trials, &point, target, it.speedup).map(<(_, _)>::from).unzip();
            }
            let is_bold = it.headline().is_some_and(|at| at.evidence == Evidence::Replay && at.gain > LARGE_GAIN);
            if is_bold && has_links && it.tested.is_none() {
                it.warnings.push("This is untested, and a lock or queue that never filled could cap it.".into());
            }
            Some(it)
        };
        let targets = basis.targets.iter().filter_map(result).collect();
        let visits = Pace::of(&point, recording).visits_per_nanosecond * basis.times.baseline_time;
        Self { targets, ..Self::without_targets(point, recording) }.ranked(basis, visits)
    }

    pub(super) fn of_whole_run(basis: &Basis, replay: &WholeReplay) -> Self {
        let (point, runs) = (Point::whole_run(), replay.runs());
        let result = |target: &Target| {
            let replayed = basis.curves.get(&point).and_then(|curves| curves.get(target));
            TargetResult::of(target, &Findings { pairs: [None; 2], replayed, rivals: 0 }, basis)
        };
        let (targets, baseline_ns) = (basis.targets.iter().filter_map(result).collect(), Some(replay.length()));
        Self { point, visits: runs as u64, baseline_ns, p50_ns: None, p99_ns: None, targets, together: None }
            .ranked(basis, runs as f64)
    }

    /// `visits` is how many fell in the time that the basis has.
    fn ranked(mut self, basis: &Basis, visits: f64) -> Self {
        if self.point.is_part() {
            self.mark_other_routes(basis);
        }
        self.targets.sort_by(TargetResult::rank);
        if !self.point.is_part() {
            self.relate(basis);
            let count = self.targets.len().min(MOST_EXPLAINED);
            reasons::explain(
                self.targets[..count].iter_mut().map(|it| (&it.target, &mut it.reasons)).collect(),
                basis,
                visits,
            );
        }
        self
    }

    /// A route gains from other routes' code too, where that keeps the GVL from it.
    fn mark_other_routes(&mut self, basis: &Basis) {
        let (profile, name) = (&basis.recording.profile, self.point.name.split_once(": ").map_or("", |it| it.1));
        let is_own = |tags: &Tags| tags.iter().any(|(key, value)| Unit::KEYS.contains(&key.as_str()) && value == name);
        let is_own: Vec<_> = [false].into_iter().chain(profile.tags.iter().map(is_own)).collect();
        let own: Vec<_> = profile.samples.iter().filter(|sample| is_own[sample.tags as usize]).collect();
        for results in self.targets.chunks_mut(Cover::MOST_TARGETS).filter(|_| !own.is_empty()) {
            let cover = Cover::of(&results.iter().map(|it| it.target.clone()).collect::<Vec<_>>(), basis.stacks());
            let seen = own.iter().fold(0, |seen, sample| seen | cover.at(sample.stack, sample.state));
            for (bit, result) in results.iter_mut().enumerate() {
                result.in_other_routes = seen >> bit & 1 == 0 && !matches!(result.target, Target::Threads { .. });
            }
        }
    }

    /// Notes where the targets that pay overlap, and what the best few give together.
    fn relate(&mut self, basis: &Basis) {
        let paying = self.targets.iter().take_while(|it| it.verdict == Verdict::Pays).take(Cover::MOST_TARGETS);
        let targets: Vec<_> = paying.map(|it| it.target.clone()).collect();
        if targets.len() < 2 {
            return;
        }
        let overlaps = Overlaps::of(&targets, basis.stack_times, basis.stacks());
        let shares: Vec<_> = (0..targets.len()).map(|own| overlaps.shares(own)).collect();
        for (own, result) in self.targets.iter_mut().enumerate().take(targets.len()) {
            result.overlaps =
                (0..own).filter(|&other| shares[own][other].max(shares[other][own]) >= NOTABLE_OVERLAP).collect();
        }
        let (count, speedup) = (targets.len().min(MOST_TOGETHER), self.targets[0].speedup);
        let agrees = self.targets[..count]
            .iter()
            .all(|it| it.speedup == speedup && it.curve.iter().any(|at| at.evidence == Evidence::Replay));
        let prediction = agrees.then(|| basis.together(&self.point, &targets[..count], speedup)).flatten();
        self.together = prediction.map(|it| Together { count, effect: it.into() });
    }

    pub(super) fn doubt(&mut self, doubt: &Doubt) {
        let withdraws = doubt.is_decisive && self.point.kind == PointType::Throughput;
        let is_in_doubt = |it: &&mut TargetResult| {
            let is_the_cause = doubt.may_be_a_service && it.reasons.is_call_to_service;
            let is_tested = it.headline().is_some_and(|at| at.evidence == Evidence::Experiment);
            it.verdict != Verdict::NoGain && !is_the_cause && (withdraws || is_tested)
        };
        for target in self.targets.iter_mut().filter(is_in_doubt) {
            target.warnings.push("This may be overstated: something outside the program sets its pace.".into());
            target.withhold_verdict();
            self.together = None;
        }
        self.targets.sort_by_key(|it| it.verdict != Verdict::Pays);
    }

    pub(super) fn withhold_verdicts(&mut self) {
        self.targets.iter_mut().for_each(TargetResult::withhold_verdict);
        self.together = None;
    }
}
