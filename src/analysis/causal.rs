//! Which changes would pay, at each progress point.

mod advice;
mod doubts;
mod repeats;
mod replayed;
mod tails;
mod target;

pub use repeats::RepeatedQuery;
pub use replayed::{ReplayFacts, explain};
pub use tails::Effect;
pub use target::{CurvePoint, Evidence, TargetResult};

use serde::Serialize;

use super::pace::Pace;
use super::shape::Question;
use crate::Nanos;
use crate::experiment::candidates::{self, Overlaps};
use crate::experiment::estimate::{Measure, Pairs, Verdict, add_pairs};
use crate::experiment::times::{LONG_WAIT, TargetTimes};
use crate::model::cover::Cover;
use crate::model::tuning::RANKING_SPEEDUP;
use crate::model::{Point, PointType, Target, Trial};
use crate::replay::{Refusal, Replay};
use crate::store::load::Recording;
use doubts::Doubt;
use replayed::Curves;
use target::Findings;

/// Lock and queue waits that take less of the time than this go unmentioned.
const NOTABLE_SHARE: f64 = 0.05;
/// Two targets overlap when one has this much of its time in the other.
const NOTABLE_OVERLAP: f64 = 0.25;
const MOST_TOGETHER: usize = 3;
/// Past this gain, what was never a bottleneck may become one.
const LARGE_GAIN: f64 = 20.0;

#[derive(Debug, Serialize)]
pub struct Causal {
    pub warnings: Vec<String>,
    pub experiments: usize,
    pub replay: Option<ReplayFacts>,
    pub points: Vec<PointResult>,
    pub repeated_queries: Vec<RepeatedQuery>,
    /// Waits for a lock, a queue or a thread, longest first.
    pub blocked: Vec<Blocked>,
    pub gvl: Option<Gvl>,
    /// The peaks of all processes, added up.
    pub resident_bytes: u64,
    /// The most that any collection left.
    pub live_objects: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct PointResult {
    #[serde(flatten)]
    pub point: Point,
    pub visits: u64,
    /// The time per visit, or per span, with no experiment running.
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

#[derive(Debug, Serialize)]
pub struct Blocked {
    pub file: String,
    pub line: u32,
    pub share: f64,
}

/// From samples, as a mean over the processes that do the work. No experiment tests it.
#[derive(Debug, Serialize)]
pub struct Gvl {
    pub processes: usize,
    /// The share of the time in which a thread holds it.
    pub busy: f64,
    /// The mean number of threads queueing for it.
    pub queue: f64,
    pub queue_ns_per_visit: Option<Nanos>,
    /// The plan's choice, where there is one.
    pub advice: String,
}

/// What every point's results draw on.
struct Evidences<'a> {
    recording: &'a Recording,
    times: TargetTimes,
    targets: Vec<Target>,
    speedups: &'a [u8],
    replay: Option<&'a Replay>,
    curves: Curves,
}

impl Causal {
    pub fn of(recording: &Recording, question: &Question) -> Self {
        let (stacks, mut warnings) = (&recording.profile.stacks, recording.warnings.clone());
        let (mut times, points) = (recording.stack_times.by_target(stacks), recording.points_by_interest());
        let targets = choose_targets(recording, question, &mut times);
        let replay = recording.replay();
        // A recording from before there were schedules is no fault, until it is asked something new.
        let is_expected = |refusal: &&Refusal| {
            let has_trials = recording.trials.iter().any(Trial::is_experiment);
            !points.is_empty()
                && (question.is_asked() || !has_trials || !matches!(refusal, Refusal::NoSchedule | Refusal::TooShort))
        };
        let refusal = replay.as_ref().err().filter(is_expected).map(|refusal| explain(*refusal));
        let (replay, speedups) = (
            replay.as_ref().ok(),
            if question.speedups.is_empty() { &recording.header.speedups } else { &question.speedups },
        );
        let mut replayed_speedups = speedups.clone();
        if !speedups.is_empty() && !question.is_asked() && recording.header.targets.is_empty() {
            replayed_speedups.extend(Some(RANKING_SPEEDUP).filter(|it| !speedups.contains(it)));
        }
        let curves =
            replay.map(|replay| replayed::curves(replay, stacks, &targets, &replayed_speedups)).unwrap_or_default();
        let evidences = Evidences { recording, times, targets, speedups: &question.speedups, replay, curves };
        let mut points: Vec<_> = points.into_iter().map(|point| PointResult::of(point, &evidences)).collect();

        let times = &evidences.times;
        let (gvl, facts) = (Gvl::of(times, points.first()), replay.map(ReplayFacts::of));
        warnings.extend(advice::for_run(recording, times, &points));
        warnings.extend(refusal);
        warnings.extend(doubts::busy_machine(recording));
        let load = facts.as_ref().and_then(|facts| facts.load);
        if let Some(doubt) = points.first().and_then(|first| doubts::of(recording, &first.point, gvl.as_ref(), load)) {
            points.iter_mut().for_each(|point| point.doubt(&doubt));
            warnings.push(doubt.text);
        }
        let answer = points.iter().find(|it| !it.targets.is_empty()).or(points.first());
        let repeated_queries =
            answer.filter(|_| !question.is_asked()).map(|it| repeats::find(recording, replay, &it.point));
        let experiments = recording.trials.iter().filter(|trial| trial.is_experiment()).count();
        let (repeated_queries, blocked) = (repeated_queries.unwrap_or_default(), blocked(times));
        let live_objects = recording.collections.iter().filter_map(|(_, it)| it.survivors).max();
        Self {
            resident_bytes: recording.all_resident_bytes,
            live_objects,
            warnings,
            experiments,
            replay: facts,
            points,
            repeated_queries,
            blocked,
            gvl,
        }
    }

    pub fn truncated(mut self, rows: usize) -> Self {
        self.points.iter_mut().for_each(|point| point.targets.truncate(rows));
        self
    }
}

/// Those that the report asks about, or else those that the run named, or else all that stand out.
fn choose_targets(recording: &Recording, question: &Question, times: &mut TargetTimes) -> Vec<Target> {
    let (header, stacks) = (&recording.header, &recording.profile.stacks);
    let mut targets: Vec<_> = question.targets.iter().map(|target| times.complete_path(target)).collect();
    if targets.is_empty() {
        let tried =
            recording.trials.iter().filter(|trial| trial.is_experiment()).filter_map(|trial| trial.target.clone());
        let stand_out =
            header.targets.is_empty().then(|| candidates::choose(&recording.stack_times, times, stacks, header.choice));
        targets.extend(header.targets.iter().cloned().chain(tried).chain(stand_out.into_iter().flatten()));
    }
    targets.sort();
    targets.dedup();
    times.add(&targets, &recording.stack_times, stacks);
    targets.retain(|target| {
        question.admits(target, times.targets.get(target).and_then(|it| it.frame).map(|it| stacks.frame(it)))
    });
    targets
}

fn blocked(times: &TargetTimes) -> Vec<Blocked> {
    let mut blocked: Vec<_> = (times.blocked.iter())
        .filter(|(_, it)| it.presence.mean_sample() < LONG_WAIT)
        .map(|((file, line), it)| Blocked { file: file.clone(), line: *line, share: times.share(&it.presence) })
        .filter(|wait| wait.share >= NOTABLE_SHARE)
        .collect();
    blocked.sort_by(|one, other| other.share.total_cmp(&one.share));
    blocked
}

impl Gvl {
    fn of(times: &TargetTimes, first: Option<&PointResult>) -> Option<Self> {
        let (processes, running) = times.working_processes.filter(|_| times.baseline_time > 0.0)?;
        let time = times.baseline_time * processes as f64;
        let (busy, queue) = ((running / time).min(1.0), times.queued / time);
        let gap = first.filter(|it| it.point.kind == PointType::Throughput).and_then(|it| it.baseline_ns);
        let queue_ns_per_visit = gap.map(|gap| (queue * processes as f64 * gap as f64) as Nanos);
        Some(Self { processes, busy, queue, queue_ns_per_visit, advice: String::new() })
    }
}

impl PointResult {
    fn of(point: Point, evidences: &Evidences) -> Self {
        let Evidences { recording, times, curves, speedups, .. } = evidences;
        let pace = Pace::of(&point, recording);
        let pairs = [Measure::Steadiest, Measure::Visits].map(|measure| {
            let mut pairs = Pairs::new();
            add_pairs(&mut pairs, &recording.trials, &point, measure);
            pairs.remove(&Target::Control);
            pairs.values_mut().for_each(|it| it.retain(|speedup, _| speedups.is_empty() || speedups.contains(speedup)));
            pairs
        });
        let result = |target: &Target| {
            let findings = Findings {
                pairs: pairs.each_ref().map(|pairs| pairs.get(target)),
                replayed: curves.get(&point).and_then(|curves| curves.get(target)),
                rivals: pairs[0].len(),
                is_named: recording.header.targets.contains(target),
            };
            let mut it = TargetResult::of(target, &findings, recording, times)?;
            let effects = (point.kind == PointType::Latency)
                .then(|| tails::effects(&recording.trials, &point, target, it.speedup));
            (it.p50, it.p99) = effects.flatten().map(<(_, _)>::from).unzip();
            let waits = times.targets.get(target).map(|seen| seen.presence.waits / times.baseline_time);
            it.waits_per_visit =
                waits.map(|rate| rate / pace.visits_per_nanosecond).filter(|it| it.is_normal() && !point.is_part());
            let is_bold = it.headline().is_some_and(|at| at.evidence == Evidence::Replay && at.gain > LARGE_GAIN)
                && it.tested.is_none();
            if is_bold && evidences.replay.is_some_and(Replay::has_links) {
                it.warnings.push("This is untested, and a lock or queue that never filled could cap it.".into());
            }
            Some(it)
        };
        let mut targets: Vec<_> = evidences.targets.iter().filter_map(result).collect();
        targets.sort_by(TargetResult::rank);
        let together = (!point.is_part()).then(|| relate(&point, &mut targets, evidences)).flatten();
        let ([p50_ns, p99_ns], baseline_ns) = (pace.percentiles, pace.time.map(|time| time as Nanos));
        Self { visits: recording.visits[&point].visits, point, baseline_ns, p50_ns, p99_ns, targets, together }
    }

    fn doubt(&mut self, doubt: &Doubt) {
        let withdraws = doubt.is_decisive && self.point.kind == PointType::Throughput;
        let is_in_doubt = |it: &&mut TargetResult| {
            it.verdict != Verdict::NoGain
                && (withdraws || it.headline().is_some_and(|at| at.evidence == Evidence::Experiment))
        };
        for target in self.targets.iter_mut().filter(is_in_doubt) {
            target.warnings.push("This may be overstated: something outside the program sets its pace.".into());
            if withdraws {
                (target.verdict, target.more_ns, target.flattens_at, self.together) =
                    (Verdict::CantTell, None, None, None);
            }
        }
    }
}

/// Notes where the targets that pay overlap, and returns what the best few give together.
fn relate(point: &Point, results: &mut [TargetResult], evidences: &Evidences) -> Option<Together> {
    let Recording { stack_times, profile, .. } = evidences.recording;
    let paying = results.iter().take_while(|it| it.verdict == Verdict::Pays).take(Cover::MOST_TARGETS);
    let targets: Vec<_> = paying.map(|it| it.target.clone()).collect();
    let overlaps = (targets.len() > 1).then(|| Overlaps::of(&targets, stack_times, &profile.stacks))?;
    let shares: Vec<_> = (0..targets.len()).map(|own| overlaps.shares(own)).collect();
    for (own, result) in results.iter_mut().enumerate().take(targets.len()) {
        result.overlaps =
            (0..own).filter(|&other| shares[own][other].max(shares[other][own]) >= NOTABLE_OVERLAP).collect();
    }
    let count = targets.len().min(MOST_TOGETHER);
    let agrees = results[..count]
        .iter()
        .all(|it| it.speedup == results[0].speedup && it.curve.iter().any(|at| at.evidence == Evidence::Replay));
    let prediction = replayed::together(
        evidences.replay.filter(|_| agrees)?,
        &profile.stacks,
        point,
        &targets[..count],
        results[0].speedup,
    )?;
    Some(Together { count, effect: prediction.into() })
}
