//! The targets of one replay, and what it predicts for each of them at each point and speedup.

use std::collections::BTreeMap;

use crate::analysis::shape::Question;
use crate::experiment::candidates;
use crate::experiment::estimate::Verdict;
use crate::experiment::times::{StackTimes, TargetTimes};
use crate::model::cover::Cover;
use crate::model::tuning::{FAITHFUL_WITHIN, RANKING_SPEEDUP, REPLAYED_SPEEDUPS};
use crate::model::{Point, Stacks, Target};
use crate::replay::{Prediction, Refusal, Replayed};
use crate::store::load::Recording;

pub type Curve = BTreeMap<u8, Prediction>;

/// What the results of a steady stretch's points, or of the whole run, draw on.
pub struct Basis<'a> {
    pub recording: &'a Recording,
    pub question: &'a Question,
    pub replay: Option<&'a dyn Replayed>,
    pub stack_times: &'a StackTimes,
    pub times: TargetTimes,
    pub targets: Vec<Target>,
    pub curves: BTreeMap<Point, BTreeMap<Target, Curve>>,
}

impl<'a> Basis<'a> {
    pub fn of(
        recording: &'a Recording,
        question: &'a Question,
        stack_times: &'a StackTimes,
        replay: Option<&'a dyn Replayed>,
    ) -> Self {
        let times = stack_times.by_target(&recording.profile.stacks);
        let mut basis =
            Self { recording, question, replay, stack_times, times, targets: Vec::new(), curves: BTreeMap::new() };
        basis.choose_targets();
        replay.into_iter().for_each(|replay| basis.draw_curves(replay));
        basis
    }

    pub fn stacks(&self) -> &'a Stacks {
        &self.recording.profile.stacks
    }

    /// The gain at `point` if all of `targets` changed at once.
    pub fn together(&self, point: &Point, targets: &[Target], speedup: u8) -> Option<Prediction> {
        let replay = self.replay?;
        replay.predict_at(point, &replay.percents(&Cover::of(targets, self.stacks()), !0, speedup))
    }

    /// Those that the report asks about, or else those that the run named, or else all that stand out.
    fn choose_targets(&mut self) {
        let (Recording { header, trials, .. }, stacks) = (self.recording, self.stacks());
        let mut targets = self.question.targets.clone();
        if targets.is_empty() {
            let tried = trials.iter().filter(|trial| trial.is_experiment()).filter_map(|trial| trial.target.clone());
            let stand_out = header
                .targets
                .is_empty()
                .then(|| candidates::choose(self.stack_times, &self.times, stacks, header.choice));
            targets.extend(header.targets.iter().cloned().chain(tried).chain(stand_out.into_iter().flatten()));
        }
        targets.sort();
        targets.dedup();
        self.times.add(&targets, self.stack_times, stacks);
        let frame_of = |target: &Target| Some(stacks.frame(self.times.targets.get(target)?.frame?));
        targets.retain(|target| self.question.admits(target, frame_of(target)));
        self.targets = targets;
    }

    /// With none asked for, it is empty.
    fn speedups(&self) -> Vec<u8> {
        let header = &self.recording.header;
        let mut speedups =
            if self.question.speedups.is_empty() { &header.speedups } else { &self.question.speedups }.clone();
        if !speedups.is_empty() && !self.question.is_asked() && header.targets.is_empty() {
            speedups.extend(Some(RANKING_SPEEDUP).filter(|it| !speedups.contains(it)));
        }
        speedups
    }

    /// A target that is cleared at the ranking speedup is tried at only one more, unless asked: its removal.
    fn draw_curves(&mut self, replay: &dyn Replayed) {
        let asked_for = self.speedups();
        for targets in self.targets.chunks(Cover::MOST_TARGETS) {
            let cover = Cover::of(targets, &self.recording.profile.stacks);
            for (bit, target) in targets.iter().enumerate().filter(|(_, it)| !matches!(it, Target::Threads { .. })) {
                let (mut is_cleared, is_in) = (true, replay.percents(&cover, 1 << bit, 1));
                for &speedup in if asked_for.is_empty() { &REPLAYED_SPEEDUPS[..] } else { &asked_for } {
                    if speedup == 0
                        || (asked_for.is_empty() && is_cleared && ![RANKING_SPEEDUP, 100].contains(&speedup))
                    {
                        continue;
                    }
                    for (point, it) in replay.predict(&is_in.iter().map(|it| it * speedup).collect::<Vec<_>>()) {
                        is_cleared &= point.is_part() || Verdict::of(it.gain, it.low, it.high) == Verdict::NoGain;
                        self.curves.entry(point).or_default().entry(target.clone()).or_default().insert(speedup, it);
                    }
                }
            }
        }
    }
}

pub fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::NoSchedule => "This recording holds no schedule to replay. Make a new one with corkscrews run.".into(),
        Refusal::TooShort => {
            "Too little of the run was free of experiments to replay it. Run for longer, or with --replay-only.".into()
        }
        Refusal::AcrossProcesses => {
            "Its processes wait for one another, so only experiments give verdicts at its progress points.".into()
        }
        Refusal::Tangled => {
            "Replay could not tell what its threads and processes waited for, so it gives no verdict.".into()
        }
        Refusal::Unfaithful(error) => format!(
            "Replayed with no change, the run came out {:.0}% {} than it was (the limit is {FAITHFUL_WITHIN}%). So replay gives no verdict.",
            error.abs(),
            if error > 0.0 { "slower" } else { "faster" }
        ),
    }
}
