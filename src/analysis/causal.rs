//! Which changes would pay, at each progress point.

mod advice;
mod doubts;
mod tails;
mod target;

pub use target::TargetResult;

use serde::Serialize;

use crate::Nanos;
use crate::experiment::estimate::{Pairs, Verdict, add_pairs};
use crate::experiment::times::{LONG_WAIT, TargetTimes};
use crate::model::histogram::Pool;
use crate::model::{Point, PointType, Target, Trial};
use crate::store::load::Recording;
use doubts::Doubt;

/// Lock and queue waits that take less of the time than this go unmentioned.
const NOTABLE_SHARE: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Causal {
    pub warnings: Vec<String>,
    pub experiments: usize,
    pub points: Vec<PointResult>,
    /// Waits for a lock, a queue or a thread, longest first.
    pub blocked: Vec<Blocked>,
    pub gvl: Option<Gvl>,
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
    pub advice: &'static str,
}

impl Causal {
    pub fn of(recording: &Recording) -> Self {
        let times = recording.stack_times.by_target(&recording.profile.stacks);
        let points = recording.points_by_interest();
        let mut points: Vec<_> = points.into_iter().map(|point| PointResult::of(point, recording, &times)).collect();
        let mut blocked: Vec<_> = (times.blocked.iter())
            .filter(|(_, it)| it.presence.mean_sample() < LONG_WAIT)
            .map(|((file, line), it)| Blocked { file: file.clone(), line: *line, share: times.share(&it.presence) })
            .filter(|wait| wait.share >= NOTABLE_SHARE)
            .collect();
        blocked.sort_by(|one, other| other.share.total_cmp(&one.share));
        let gvl = Gvl::of(&times, points.first());
        let mut warnings = recording.warnings.clone();
        warnings.extend(advice::for_run(recording, &times, &points));
        if let Some(doubt) = points.first().and_then(|first| doubts::of(recording, &first.point, gvl.as_ref())) {
            points.iter_mut().for_each(|point| point.doubt(&doubt));
            warnings.push(doubt.text);
        }
        let experiments = recording.trials.iter().filter(|trial| trial.is_experiment()).count();
        Self { warnings, experiments, points, blocked, gvl }
    }

    pub fn truncated(mut self, rows: usize) -> Self {
        self.points.iter_mut().for_each(|point| point.targets.truncate(rows));
        self
    }
}

impl Gvl {
    fn of(times: &TargetTimes, first: Option<&PointResult>) -> Option<Self> {
        let (processes, running) = times.working_processes.filter(|_| times.baseline_time > 0.0)?;
        let time = times.baseline_time * processes as f64;
        let (busy, queue) = ((running / time).min(1.0), times.queued / time);
        let gap = first.filter(|it| it.point.kind == PointType::Throughput).and_then(|it| it.baseline_ns);
        let queue_ns_per_visit = gap.map(|gap| (queue * processes as f64 * gap as f64) as Nanos);
        let waits_for_lock = first
            .and_then(|it| it.targets.first())
            .is_some_and(|best| best.verdict == Verdict::Pays && best.holds.is_some());
        Some(Self { processes, busy, queue, queue_ns_per_visit, advice: advice::for_gvl(busy, queue, waits_for_lock) })
    }
}

impl PointResult {
    fn of(point: Point, recording: &Recording, times: &TargetTimes) -> Self {
        let baselines = recording.trials.iter().filter(|trial| trial.target.is_none());
        let baselines: Vec<(&Trial, _)> =
            baselines.filter_map(|trial| Some((trial, trial.measurement(&point)?))).collect();
        let [time, count, length] = baselines.iter().fold([0.0; 3], |[time, count, length], (trial, it)| {
            [time + it.time as f64, count + it.visits as f64, length + (trial.ended - trial.started) as f64]
        });
        let mut pairs = Pairs::new();
        add_pairs(&mut pairs, &recording.trials, &point);
        pairs.remove(&Target::Control);
        let mut targets: Vec<_> =
            pairs.iter().filter_map(|(target, pairs)| TargetResult::of(target, pairs, recording, times)).collect();
        for it in &mut targets {
            let effects = (point.kind == PointType::Latency)
                .then(|| tails::effects(&recording.trials, &point, &it.target, it.speedup));
            (it.p50, it.p99) = effects.flatten().map(<(_, _)>::from).unzip();
            let waits = times.targets.get(&it.target).map(|seen| seen.presence.waits / times.baseline_time);
            it.waits_per_visit =
                waits.map(|rate| rate * length / count).filter(|waits| waits.is_normal() && !point.is_part());
        }
        targets.sort_by(|one, other| {
            let gain = |target: &TargetResult| target.headline().map_or(0.0, |point| point.gain);
            let pays = |target: &TargetResult| target.verdict == Verdict::Pays;
            pays(other).cmp(&pays(one)).then(gain(other).total_cmp(&gain(one)))
        });
        target::clear_negligible(&mut targets);
        let spans = Pool::of(baselines.iter().map(|(_, it)| &it.spans));
        let [p50_ns, p99_ns] = [0.5, 0.99].map(|fraction| spans.percentile(fraction).map(|time| time as Nanos));
        let baseline_ns = (count > 0.0).then(|| (time / count) as Nanos);
        Self { visits: recording.visits[&point].visits, point, baseline_ns, p50_ns, p99_ns, targets }
    }

    fn doubt(&mut self, doubt: &Doubt) {
        let withdraws = doubt.is_decisive && self.point.kind == PointType::Throughput;
        for target in self.targets.iter_mut().filter(|target| target.verdict != Verdict::NoGain) {
            target.warnings.push("This may be overstated: something outside the program sets its pace.".into());
            if withdraws {
                (target.verdict, target.more_ns, target.flattens_at) = (Verdict::CantTell, None, None);
            }
        }
    }
}
