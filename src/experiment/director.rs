//! Runs the planner's experiments against the clock: switch, let queues settle, measure.

mod steadiness;
mod totals;
mod watcher;
mod window;

use std::collections::BTreeMap;

use super::estimate::Estimate;
use super::planner::{Arm, Planner};
use super::times::{StackTimes, TargetTimes};
use super::{candidates, screening};
use crate::model::schedule::Schedule;
use crate::model::settings::CausalSettings;
use crate::model::tuning::{
    LONGEST_REPLAY_WATCH, REPLAY_AGAIN_AT, SHORTEST_REPLAY_WATCH, VISITS_FOR_REPLAY, VISITS_FOR_WATCH, WATCH,
    WATCH_TIMES,
};
use crate::model::{Measurement, Point, Stacks, Stage, Target, Trial};
use crate::runtime::shared::SharedState;
use crate::runtime::treatment::Treatment;
use crate::runtime::watch_list::Watching;
use crate::wire::decoder::{Decoder, Item};
use crate::wire::event::Event;
use crate::wire::record::Record;
use crate::wire::schedule::ScheduleReader;
use crate::{Nanos, Result, SECOND};
use steadiness::Steadiness;
use totals::Totals;
use watcher::Watcher;
use window::{Moment, Pace, Window};

enum Step {
    /// Until progress resumes. `since` is the first look after the last run or trial.
    Waiting {
        since: Option<Moment>,
    },
    /// A plain baseline, to find targets or to stay under the cap on slowdown.
    Resting {
        since: Moment,
        length: Nanos,
        for_replay: bool,
    },
    /// For repeated calls.
    Watching {
        since: Moment,
    },
    Trying {
        arm: Option<Arm>,
        window: Box<Window>,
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
    /// The points of the schedule, and what each process has sent of it while the director watched.
    points: Schedule,
    readers: BTreeMap<u32, ScheduleReader>,
    /// When to watch for a replay next.
    next_replay: Nanos,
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
    steadiness: Steadiness,
    watcher: Watcher,
    has_new_unit: bool,
    records: Vec<Record>,
}

impl Director {
    pub fn new(settings: CausalSettings, origin: Nanos, seed: u64) -> Self {
        let watcher = Watcher::new(&settings);
        Self {
            planner: Planner::new(settings.clone(), seed),
            settings,
            origin,
            stacks: Stacks::default(),
            points: Schedule::default(),
            readers: BTreeMap::new(),
            next_replay: 0,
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
            steadiness: Steadiness::default(),
            watcher,
            has_new_unit: false,
            records: Vec::new(),
        }
    }

    pub fn observe(&mut self, process: u32, item: &Item, decoder: &Decoder) -> Result<()> {
        match item {
            Item::Sample(sample) => {
                self.stack_times.add(sample, 0);
                self.steadiness.add(sample, &self.stacks);
            }
            Item::Other(Event::Server) => self.watcher.is_server = true,
            Item::Other(Event::Unit { .. }) => self.has_new_unit = true,
            Item::Other(Event::Yjit(state)) => self.watcher.is_jitted |= !["off", "not built"].contains(state),
            _ => {}
        }
        // Points are announced only once, so those are always followed.
        if self.is_resting_for_replay() || matches!(item, Item::Other(Event::Point { .. })) {
            self.readers.entry(process).or_default().follow(item, decoder, 0, &mut self.points)?;
        }
        Ok(())
    }

    fn is_resting_for_replay(&self) -> bool {
        matches!(self.step, Step::Resting { for_replay: true, .. })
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
        if self.settings.is_live {
            self.follow_live(shared);
        }
        self.watcher.follow_run(&shared.watch_list, &self.stack_times, &self.stacks, now - self.origin);
        self.step = match std::mem::replace(&mut self.step, Step::Waiting { since: None }) {
            Step::Waiting { since } => self.await_progress(shared, since, moment),
            Step::Resting { since, length, for_replay } => {
                self.go_on_resting(shared, since, length, for_replay, moment)
            }
            Step::Watching { since } => self.watch(shared, since, moment),
            Step::Trying { arm, window } => self.try_arm(shared, arm, window, moment),
        };
    }

    /// The run, or the recording, is over. A trial in progress saw the shutdown, and is dropped.
    /// Returns whether the run was slowed too much to be replayed whole.
    pub fn end_run(&mut self, shared: &SharedState, now: Nanos) -> bool {
        self.look(shared, now);
        self.step = Step::Waiting { since: None };
        self.planned.clear();
        self.totals.end_run();
        self.rest(shared, Stage::Idle, now);
        self.watcher.end_run(&shared.watch_list, &self.stack_times, &self.stacks)
    }

    fn follow_live(&mut self, shared: &SharedState) {
        shared.watch_list.set(Watching::Live);
        if std::mem::take(&mut self.has_new_unit) {
            self.watcher.follow_live(&shared.watch_list, &std::mem::take(&mut self.stack_times), &self.stacks);
        }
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
                self.begin_rest(now, WATCH)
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

    fn is_replay_due(&self, now: Nanos) -> bool {
        self.planner.chooses() && now >= self.next_replay && !self.watcher.has_spent_jit()
    }

    fn begin_rest(&self, since: Moment, length: Nanos) -> Step {
        let for_replay = self.is_replay_due(since.real);
        Step::Resting { since, length: if for_replay { length.max(SHORTEST_REPLAY_WATCH) } else { length }, for_replay }
    }

    fn go_on_resting(
        &mut self,
        shared: &SharedState,
        since: Moment,
        length: Nanos,
        for_replay: bool,
        now: Moment,
    ) -> Step {
        let watched = now.real - since.real;
        let has_enough = |point: &Point| {
            let is_long_enough =
                now.visits_since(&since, point) >= VISITS_FOR_REPLAY && watched >= self.watcher.replay_first();
            !for_replay || watched >= LONGEST_REPLAY_WATCH || is_long_enough
        };
        let busiest = self.busiest(&since, &now).filter(|point| watched >= length && has_enough(point));
        if length == 0 {
            return self.next_trial(shared, now);
        }
        let Some(busiest) = busiest else { return Step::Resting { since, length, for_replay } };
        let still_visited = |point: &Point| now.visits_since(&since, point) > 0;
        let primary = self.primary.take().filter(still_visited).unwrap_or(busiest);
        self.pace = Pace::between(&since, &now, &primary);
        self.primary = Some(primary);
        if !for_replay {
            return self.next_trial(shared, now);
        }
        let first = self.stack_times.measured.map_or(since.real, |(first, _)| self.origin + first);
        self.next_replay = first + (now.real - first) * REPLAY_AGAIN_AT;
        self.count_times(now.real, true);
        if self.watcher.is_due_in_server() {
            self.enter(Stage::Watching, now.real);
            self.watcher.begin_in_server(&shared.watch_list, &self.stack_times, &self.stacks);
            return Step::Watching { since: now };
        }
        // The replay has taken a while, so the first trial starts from a new look.
        Step::Resting { since: now, length: 0, for_replay: false }
    }

    fn watch(&mut self, shared: &SharedState, since: Moment, now: Moment) -> Step {
        let (watched, [shortest, longest]) = (now.real - since.real, WATCH_TIMES);
        let has_enough = self.primary.as_ref().is_some_and(|point| now.visits_since(&since, point) >= VISITS_FOR_WATCH);
        if watched < if has_enough { shortest } else { longest } {
            return Step::Watching { since };
        }
        shared.watch_list.set(Watching::Off);
        Step::Resting { since: now, length: WATCH, for_replay: false }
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
        if self.planned.is_empty() && rest <= 0 && !self.is_replay_due(now.real) {
            self.plan(now.real);
        }
        let is_of_threads = |target: Option<&Target>| matches!(target, Some(Target::Threads { .. }));
        let is_real_change = self.planned.iter().any(|arm| is_of_threads(arm.as_ref().map(|it| &it.0)))
            || self.finished.iter().any(|trial| is_of_threads(trial.target.as_ref()));
        let (Some(arm), Some(primary)) = (self.planned.pop(), self.primary.clone()) else {
            self.rest(shared, Stage::Baseline, now.real);
            return self.begin_rest(now, if rest > 0 { rest } else { WATCH });
        };
        self.switch(shared, arm.as_ref(), now.real);
        // Waits that were under way at the switch are not sped up, and have to end first.
        let seen = arm.as_ref().and_then(|(target, _)| self.times.targets.get(target));
        let wait = seen.map_or(0, |seen| seen.presence.mean_sample());
        Step::Trying { arm, window: Box::new(Window::open(now, primary, self.pace, wait, is_real_change)) }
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
        if now >= self.next_count && !self.planner.is_screened() && !self.settings.is_replay_only {
            self.count_times(now, false);
        }
        self.planned = if self.is_steady() { self.planner.next_block() } else { Vec::new() };
    }

    /// Work that happens once must not be hidden in an experiment, and a suite is nothing else.
    fn is_steady(&self) -> bool {
        let is_served = self.primary.as_ref().is_some_and(Point::is_automatic);
        !self.totals.points.keys().any(|point| point.name == "examples") && (is_served || self.steadiness.holds())
    }

    fn count_times(&mut self, now: Nanos, replays: bool) {
        self.stack_times.enter(self.stage, now - self.origin);
        self.times = self.stack_times.by_target(&self.stacks);
        self.times.add(&self.settings.targets, &self.stack_times, &self.stacks);
        // Counting gets dearer as stacks accumulate, and changes less.
        self.next_count = now + ((now - self.origin) / 4).min(30 * SECOND);
        if !self.planner.chooses() {
            return;
        }
        let candidates = candidates::choose(&self.stack_times, &self.times, &self.stacks, self.settings.choice);
        let processes = self.readers.values_mut().map(|reader| std::mem::take(&mut reader.process)).collect();
        let schedule = Schedule { processes, points: self.points.points.clone() };
        let (primary, undisturbed) = (self.primary.as_ref().filter(|_| replays), &self.stack_times.undisturbed);
        let screening = primary.and_then(|it| screening::screen(schedule, undisturbed, &self.stacks, it, &candidates));
        self.planner.choose_among(&candidates, screening, &self.times);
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
        let stage = if stage == Stage::Baseline && self.watcher.has_spent_jit() { Stage::Watching } else { stage };
        if std::mem::replace(&mut self.stage, stage) != stage {
            self.stack_times.enter(stage, now - self.origin);
            self.records.push(Record::Stage { stage, at: now - self.origin });
        }
    }
}
