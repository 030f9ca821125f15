//! Runs the planner's experiments against the clock: switch, let queues settle, measure.

mod totals;
mod window;

use super::estimate::Estimate;
use super::planner::{Arm, Planner};
use super::times::{StackTimes, TargetTimes};
use crate::model::settings::CausalSettings;
use crate::model::tuning::WATCH;
use crate::model::{Measurement, Point, Sample, Stacks, Stage, Target, Trial};
use crate::runtime::shared::SharedState;
use crate::runtime::treatment::Treatment;
use crate::wire::record::Record;
use crate::{Nanos, SECOND};
use totals::Totals;
use window::{Moment, Pace, Window};

enum Step {
    /// Until progress resumes. `since` is the first look after the last run or trial.
    Waiting {
        since: Option<Moment>,
    },
    /// A plain baseline, to find targets or to stay under the cap on slowdown.
    Watching {
        since: Moment,
        length: Nanos,
    },
    Trying {
        arm: Option<Arm>,
        window: Box<Window>,
    },
    /// With no progress point, one run is one trial.
    WholeRun {
        arm: Option<Arm>,
        since: Moment,
    },
}

/// For the live progress line.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub visits: u64,
    pub experiments: usize,
    pub leader: Option<(Point, Target, Estimate)>,
}

pub struct Director {
    settings: CausalSettings,
    /// The clock's reading when the recording began. Records count from it.
    origin: Nanos,
    planner: Planner,
    pub stacks: Stacks,
    stack_times: StackTimes,
    times: TargetTimes,
    next_count: Nanos,
    step: Step,
    stage: Stage,
    pace: Pace,
    primary: Option<Point>,
    totals: Totals,
    block: u32,
    planned: Vec<Option<Arm>>,
    finished: Vec<Trial>,
    experiments: usize,
    /// Real time that experiments have cost the program.
    lost: Nanos,
    has_run: bool,
    records: Vec<Record>,
}

impl Director {
    pub fn new(settings: CausalSettings, origin: Nanos, seed: u64) -> Self {
        Self {
            planner: Planner::new(settings.clone(), seed),
            settings,
            origin,
            stacks: Stacks::default(),
            stack_times: StackTimes::default(),
            times: TargetTimes::default(),
            next_count: 0,
            step: Step::Waiting { since: None },
            stage: Stage::Idle,
            pace: Pace::default(),
            primary: None,
            totals: Totals::default(),
            block: 0,
            planned: Vec::new(),
            finished: Vec::new(),
            experiments: 0,
            lost: 0,
            has_run: false,
            records: Vec::new(),
        }
    }

    pub fn observe(&mut self, sample: &Sample) {
        self.stack_times.add(sample, 0);
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.records)
    }

    pub fn visits(&self) -> Record {
        Record::Visits { points: self.totals.points.values().cloned().collect() }
    }

    pub fn standing(&self) -> Standing {
        let leader = self.primary.clone().zip(self.planner.leader());
        Standing {
            visits: self.totals.points.values().map(|point| point.visits).max().unwrap_or(0),
            experiments: self.experiments,
            leader: leader.map(|(point, (target, gain))| (point, target.clone(), gain)),
        }
    }

    pub fn poll(&mut self, shared: &SharedState, now: Nanos) {
        let moment = self.look(shared, now);
        self.step = match std::mem::replace(&mut self.step, Step::Waiting { since: None }) {
            Step::Waiting { since } => self.await_progress(shared, since, moment),
            Step::Watching { since, length } => self.watch(shared, since, length, moment),
            Step::Trying { arm, window } => self.try_arm(shared, arm, window, moment),
            whole_run @ Step::WholeRun { .. } => whole_run,
        };
    }

    /// One of several runs of the command is about to start.
    pub fn begin_run(&mut self, shared: &SharedState, now: Nanos) {
        let since = self.look(shared, now);
        let no_point = self.totals.points.keys().all(|point| *point == Point::whole_run());
        let is_first = !std::mem::replace(&mut self.has_run, true);
        if no_point && !is_first {
            self.primary = Some(Point::whole_run());
            self.next_count = 0;
            if self.planned.is_empty() {
                self.plan(now);
            }
            let arm = self.planned.pop().flatten();
            self.switch(shared, arm.as_ref(), now);
            self.step = Step::WholeRun { arm, since };
        }
    }

    /// The run, or the recording, is over. A trial in progress saw the shutdown, and is dropped.
    pub fn end_run(&mut self, shared: &SharedState, now: Nanos, completed: bool) {
        let moment = self.look(shared, now);
        match std::mem::replace(&mut self.step, Step::Waiting { since: None }) {
            Step::WholeRun { arm, since } if completed => {
                let (point, time) = (Point::whole_run(), moment.clock() - since.clock());
                self.totals.count_whole_run(now - self.origin);
                self.finish(arm, &since, &moment, vec![Measurement::new(point, 1, time)]);
            }
            _ => self.planned.clear(),
        }
        self.totals.end_run();
        self.rest(shared, Stage::Idle, now);
    }

    fn look(&mut self, shared: &SharedState, now: Nanos) -> Moment {
        let moment = Moment::of(shared, now);
        self.totals.follow(&moment, now - self.origin);
        moment
    }

    fn await_progress(&mut self, shared: &SharedState, since: Option<Moment>, now: Moment) -> Step {
        match since {
            Some(since) if self.busiest(&since, &now).is_some() => {
                self.rest(shared, Stage::Baseline, now.real);
                Step::Watching { since: now, length: WATCH }
            }
            since => Step::Waiting { since: since.or(Some(now)) },
        }
    }

    /// The point to optimise, of those visited in between.
    fn busiest(&self, from: &Moment, to: &Moment) -> Option<Point> {
        let wanted = |point: &&Point| self.settings.progress.as_ref().is_none_or(|it| *it == point.name);
        let visited = to.readings.keys().filter(wanted).filter(|point| to.visits_since(from, point) > 0);
        let rank = |point: &&Point| (point.interest(), to.visits_since(from, point));
        visited.max_by_key(rank).cloned()
    }

    fn watch(&mut self, shared: &SharedState, since: Moment, length: Nanos, now: Moment) -> Step {
        let busiest = self.busiest(&since, &now).filter(|_| now.real - since.real >= length);
        let Some(busiest) = busiest else { return Step::Watching { since, length } };
        let still_visited = |point: &Point| now.visits_since(&since, point) > 0;
        let primary = self.primary.take().filter(still_visited).unwrap_or(busiest);
        self.pace = Pace::between(&since, &now, &primary);
        self.primary = Some(primary);
        self.next_trial(shared, now)
    }

    fn try_arm(&mut self, shared: &SharedState, arm: Option<Arm>, mut window: Box<Window>, now: Moment) -> Step {
        if let Some((Target::Control, percent)) = arm {
            shared.raise_delay_to(window.delay_at(now.real, percent));
        }
        let Some(outcome) = window.poll(shared, &now) else { return Step::Trying { arm, window } };
        match &arm {
            None if !outcome.stalled => self.pace = self.pace.blend(outcome.pace),
            None => {}
            Some(_) => self.lost += window.time_lost(&now, &self.pace),
        }
        self.finish(arm, &outcome.from, &now, outcome.measurements);
        if outcome.stalled {
            self.planned.clear();
            self.rest(shared, Stage::Idle, now.real);
            return Step::Waiting { since: Some(now) };
        }
        self.next_trial(shared, now)
    }

    fn next_trial(&mut self, shared: &SharedState, now: Moment) -> Step {
        let rest = if self.planned.is_empty() { self.rest_needed(now.real) } else { 0 };
        if self.planned.is_empty() && rest <= 0 {
            self.plan(now.real);
        }
        let (Some(arm), Some(primary)) = (self.planned.pop(), self.primary.clone()) else {
            self.rest(shared, Stage::Baseline, now.real);
            return Step::Watching { since: now, length: if rest > 0 { rest } else { WATCH } };
        };
        self.switch(shared, arm.as_ref(), now.real);
        // Waits that were under way at the switch are not sped up, and have to end first.
        let seen = arm.as_ref().and_then(|(target, _)| self.times.targets.get(target));
        let wait = seen.map_or(0, |seen| seen.presence.mean_sample());
        Step::Trying { arm, window: Box::new(Window::open(now, primary, self.pace, wait)) }
    }

    /// How long to leave the program alone to be back under the cap on slowdown.
    fn rest_needed(&self, now: Nanos) -> Nanos {
        let (Some(cap), Some((began, _))) = (self.settings.max_slowdown, self.stack_times.measured) else {
            return 0;
        };
        let elapsed = now - self.origin - began;
        (self.lost as f64 * (1.0 + 100.0 / cap)) as Nanos - elapsed
    }

    fn plan(&mut self, now: Nanos) {
        if let Some(primary) = &self.primary {
            self.planner.learn(&self.finished, primary);
        }
        self.finished.clear();
        self.block += 1;
        if now >= self.next_count {
            self.stack_times.enter(self.stage, now - self.origin);
            self.times = self.stack_times.by_target(&self.stacks);
            self.planner.choose_candidates(&self.times, &self.stacks);
            // Surveys get dearer as stacks accumulate, and change less.
            self.next_count = now + ((now - self.origin) / 10).min(10 * SECOND);
        }
        self.planned = self.planner.next_block(self.primary != Some(Point::whole_run()));
    }

    fn finish(&mut self, arm: Option<Arm>, from: &Moment, to: &Moment, measurements: Vec<Measurement>) {
        let (target, speedup) = arm.unzip();
        let trial = Trial {
            block: self.block,
            target,
            speedup: speedup.unwrap_or(0),
            started: from.real - self.origin,
            ended: to.real - self.origin,
            delay: to.delay - from.delay,
            measurements,
        };
        self.experiments += usize::from(trial.is_experiment());
        self.records.push(Record::Trial(trial.clone()));
        self.finished.push(trial);
    }

    fn switch(&mut self, shared: &SharedState, arm: Option<&Arm>, now: Nanos) {
        let Some((target, speedup)) = arm else { return self.rest(shared, Stage::Baseline, now) };
        shared.begin(Treatment::of(target, *speedup));
        self.enter(Stage::Experiment, now);
    }

    fn rest(&mut self, shared: &SharedState, stage: Stage, now: Nanos) {
        if self.stage == Stage::Experiment {
            shared.begin(Treatment::default());
        }
        self.enter(stage, now);
    }

    fn enter(&mut self, stage: Stage, now: Nanos) {
        if std::mem::replace(&mut self.stage, stage) != stage {
            self.stack_times.enter(stage, now - self.origin);
            self.records.push(Record::Stage { stage, at: now - self.origin });
        }
    }
}
