//! Which changes would pay: at each progress point, and for the whole run.

mod advice;
mod asked;
mod basis;
mod cautions;
mod doubts;
mod path;
mod point;
mod reasons;
mod suite;
mod tails;
mod target;
mod waits;

pub use basis::explain;
pub use doubts::{busy_at_times, busy_machine, grave, share_of_cpu};
pub use path::{Path, Step};
pub use point::PointResult;
pub use reasons::{Part, Reasons};
pub use suite::{Suite, SuiteRow};
pub use target::{CurvePoint, Evidence, TargetResult};
pub use waits::{Blocked, Gvl};

use serde::Serialize;

use super::boot::Boot;
use super::fixes::Fixes;
use super::shape::Question;
use crate::experiment::times::StackTimes;
use crate::model::tuning::THROUGHOUT;
use crate::model::{Point, PointType};
use crate::replay::{Load, Refusal, Replay, Replayed, WholeReplay};
use crate::store::load::Recording;
use crate::{Nanos, Result};
use basis::Basis;

#[derive(Debug, Default, Serialize)]
pub struct Causal {
    pub warnings: Vec<String>,
    pub experiments: usize,
    /// Of the point that leads.
    pub replay: Option<ReplayFacts>,
    #[serde(flatten)]
    pub fixes: Fixes,
    pub points: Vec<PointResult>,
    /// The place among them of the one that the report leads with.
    #[serde(skip)]
    pub lead: usize,
    pub critical_path: Option<Path>,
    pub suite: Option<Suite>,
    pub boot: Option<Boot>,
    /// Waits for a lock, a queue or a thread, longest first.
    pub blocked: Vec<Blocked>,
    pub gvl: Option<Gvl>,
    /// The peaks of all processes, added up.
    pub resident_bytes: u64,
    /// The most that any collection left.
    pub live_objects: Option<u64>,
}

/// How a replay went.
#[derive(Debug, Serialize)]
pub struct ReplayFacts {
    /// How much of the recording it covers, and what share that is.
    pub time_ns: Nanos,
    pub covers: f64,
    /// By how many percent the unchanged replay is slower than the recording.
    pub error: f64,
    pub load: Option<Load>,
}

impl Causal {
    /// It fails only where the question names something that the recording does not have.
    pub fn of(recording: &Recording, question: &Question) -> Result<Self> {
        let (whole, is_suite) = (recording.whole_replay(), recording.is_suite());
        let is_replayed_whole = is_suite && whole.is_ok();
        let steady = if is_replayed_whole { Err(Refusal::NoSchedule) } else { recording.replay() };
        let mut causal = Self {
            warnings: recording.warnings.clone(),
            experiments: recording.trials.iter().filter(|trial| trial.is_experiment()).count(),
            resident_bytes: recording.all_resident_bytes,
            live_objects: recording.collections.iter().filter_map(|(_, it)| it.survivors).max(),
            ..Self::default()
        };
        let question = &asked::resolve(recording, question, &mut causal.warnings)?;
        if !is_replayed_whole {
            causal.add_points(recording, question, &steady, whole.is_ok());
        }
        match &whole {
            Ok(whole) => causal.add_whole_run(recording, question, whole),
            Err(Refusal::NoSchedule) => {}
            Err(refusal) => causal.warnings.push(format!("The whole run has no answers. {}", explain(*refusal))),
        }
        if question.is_open() {
            let point = causal.points.iter().find(|it| !it.targets.is_empty()).map(|it| it.point.clone());
            causal.fixes = match (&whole, &steady) {
                (Ok(whole), _) => Fixes::of(recording, Some((whole, &Point::whole_run()))),
                (_, Ok(steady)) => Fixes::of(recording, point.as_ref().map(|point| (steady as &dyn Replayed, point))),
                _ => Fixes::of(recording, None),
            };
            causal.warnings.append(&mut causal.fixes.warnings);
        }
        if !causal.points.is_empty() || matches!(whole, Err(Refusal::NoSchedule)) {
            causal.warnings.extend(advice::for_run(recording, &causal.points, causal.lead));
        }
        if let Some(reason) = grave(recording) {
            causal.withhold_verdicts();
            causal.warnings.push(reason);
        }
        Ok(causal)
    }

    pub fn truncated(mut self, rows: usize) -> Self {
        self.points.iter_mut().for_each(|point| point.targets.truncate(rows));
        self
    }

    fn add_points(
        &mut self,
        recording: &Recording,
        question: &Question,
        replay: &std::result::Result<Replay, Refusal>,
        has_whole_run: bool,
    ) {
        let points = recording.points_by_interest();
        let Some(first) = points.first().cloned() else { return };
        let basis =
            Basis::of(recording, question, &recording.stack_times, replay.as_ref().ok().map(|it| it as &dyn Replayed));
        let has_links = replay.as_ref().is_ok_and(Replay::has_links);
        self.points = points.into_iter().map(|point| PointResult::of(point, &basis, has_links)).collect();
        let gap = self.points.first().filter(|it| it.point.kind == PointType::Throughput).and_then(|it| it.baseline_ns);
        (self.gvl, self.blocked) = (Gvl::of(&basis.times, gap), Blocked::of(&basis));
        self.replay = replay.as_ref().ok().map(|it| {
            ReplayFacts::new(
                it.stretches.iter().map(|it| it.end - it.start).sum(),
                recording.duration,
                it.error,
                it.load(),
            )
        });
        // A recording from before there were schedules is no fault, until it is asked something new.
        let is_news = |refusal: &&Refusal| match refusal {
            Refusal::NoSchedule | Refusal::TooShort => !has_whole_run && (question.is_asked() || self.experiments == 0),
            _ => true,
        };
        let refusal = replay.as_ref().err().filter(is_news).map(|refusal| explain(*refusal));
        self.warnings.extend(refusal);
        if let Some(doubt) =
            doubts::of(recording, &first, self.gvl.as_ref(), self.replay.as_ref().and_then(|it| it.load))
        {
            self.points.iter_mut().for_each(|point| point.doubt(&doubt));
            self.warnings.push(doubt.text);
        }
    }

    fn add_whole_run(&mut self, recording: &Recording, question: &Question, replay: &WholeReplay) {
        let length = replay.length() * replay.runs() as Nanos;
        let stack_times = StackTimes::of_places(replay.places(), length);
        let basis = Basis::of(recording, question, &stack_times, Some(replay));
        let result = PointResult::of_whole_run(&basis, replay);
        if recording.is_suite() {
            self.points = suite::points(&basis, replay, &result);
        }
        // A point that the program keeps visiting from start to end is what its author asked about.
        let is_throughout = |it: &PointResult| {
            let visited = recording.visits.get(&it.point).map_or(0, |it| it.time);
            !it.targets.is_empty() && !recording.is_suite() && visited as f64 >= THROUGHOUT * recording.duration as f64
        };
        if !self.points.first().is_some_and(is_throughout) {
            let whole_runs = recording.runs.iter().filter(|run| run.is_whole).map(|run| run.ended - run.began).sum();
            let facts = ReplayFacts::new(whole_runs, whole_runs, replay.error, None);
            (self.lead, self.replay) = (self.points.len(), Some(facts));
        }
        self.points.push(result);
        if question.is_open() {
            self.critical_path = Path::of(recording, replay);
            self.suite = Suite::of(recording, replay);
            self.boot = Boot::of_run(recording, replay);
        }
    }

    fn withhold_verdicts(&mut self) {
        self.points.iter_mut().for_each(PointResult::withhold_verdicts);
        self.fixes.withhold_gains();
        self.suite = self.suite.take().map(Suite::without_savings);
        self.boot = self.boot.take().map(Boot::without_savings);
    }
}

impl ReplayFacts {
    fn new(time_ns: Nanos, of: Nanos, error: f64, load: Option<Load>) -> Self {
        Self {
            time_ns,
            covers: (time_ns as f64 / of.max(1) as f64).min(1.0),
            error: (error * 100.0).round() / 100.0,
            load,
        }
    }
}
