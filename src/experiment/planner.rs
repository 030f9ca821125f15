//! Chooses which experiments to run next.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::estimate::{Estimate, Measure, Pairs, Verdict, add_pairs};
use super::screening::Screening;
use super::times::TargetTimes;
use crate::model::settings::{CausalSettings, Choice};
use crate::model::tuning::*;
use crate::model::{Point, Target, Trial};

/// A target at one speedup.
pub type Arm = (Target, u8);

pub struct Planner {
    settings: CausalSettings,
    random: Rng,
    /// Each with its share of the time, largest first.
    candidates: Vec<(Target, f64)>,
    /// Replay has chosen them, and draws their curves.
    is_screened: bool,
    fewer_threads: Option<Arm>,
    rounds: usize,
    tried: BTreeMap<Arm, usize>,
    pairs: Pairs,
    blocks: usize,
}

impl Planner {
    pub fn new(settings: CausalSettings, seed: u64) -> Self {
        let candidates =
            settings.targets.iter().filter(|_| !settings.is_replay_only).map(|target| (target.clone(), 1.0)).collect();
        let random = Rng::with_seed(seed);
        Self {
            settings,
            random,
            candidates,
            is_screened: false,
            fewer_threads: None,
            rounds: 0,
            tried: BTreeMap::new(),
            pairs: Pairs::new(),
            blocks: 0,
        }
    }

    /// Whether the planner chooses the targets.
    pub fn chooses(&self) -> bool {
        self.settings.targets.is_empty() && !self.settings.is_replay_only
    }

    pub fn choose_among(&mut self, candidates: &[Target], screening: Option<Screening>, times: &TargetTimes) {
        let sized =
            |target: &Target| (target.clone(), times.targets.get(target).map_or(0.0, |it| times.share(&it.presence)));
        if let Some(Screening { worth_testing, threads }) = screening {
            let busy = times.working_processes.map_or(0.0, |(count, time)| time / count as f64 / times.baseline_time);
            let is_crowded =
                |threads: &usize| *threads >= 3 && busy >= FEWER_THREADS_FROM && self.settings.choice == Choice::All;
            let fewer = |threads: usize| {
                let count = (threads / 3).max(2);
                (Target::Threads { count: count as u32 }, (100 - 100 * count / threads) as u8)
            };
            self.fewer_threads = self.fewer_threads.take().or(threads.filter(is_crowded).map(fewer));
            let earlier = std::mem::take(&mut self.candidates).into_iter().filter(|_| self.is_screened);
            self.candidates = worth_testing.iter().take(MOST_LEADERS).map(sized).collect();
            let kept: Vec<_> =
                earlier.filter(|it| self.candidates.iter().all(|new| new.0 != it.0)).take(MOST_LEADERS).collect();
            self.candidates.extend(kept);
            self.is_screened = true;
        } else if !self.is_screened {
            self.candidates =
                candidates.iter().map(sized).filter(|it| it.1 >= SMALLEST_TESTED_SHARE).take(MOST_UNSCREENED).collect();
        }
    }

    pub fn is_screened(&self) -> bool {
        self.is_screened
    }

    /// The next experiments and their baseline (`None`), in random order. Empty with no candidate.
    pub fn next_block(&mut self) -> Vec<Option<Arm>> {
        self.rounds += 1;
        let is_due =
            |arm: &Arm| self.rounds.is_multiple_of(FEWER_THREADS_EVERY) && self.tries(arm) < MOST_THREAD_TRIALS;
        if let Some(arm) = self.fewer_threads.clone().filter(is_due) {
            *self.tried.entry(arm.clone()).or_default() += 1;
            let mut block = vec![Some(arm), None];
            self.random.shuffle(&mut block);
            return block;
        }
        let mut arms = self.weighted_arms();
        let turn = |(arm, weight): &(Arm, f64)| (self.tries(arm) as f64 + 0.5) / weight;
        arms.sort_by(|one, other| turn(one).total_cmp(&turn(other)));
        let mut block: Vec<_> = arms.into_iter().take(EXPERIMENTS_PER_BLOCK).map(|(arm, _)| Some(arm)).collect();
        if block.iter().flatten().any(|(_, speedup)| *speedup > 0) && self.is_control_due() {
            block.push(Some((Target::Control, CONTROL_PAUSE)));
        }
        for arm in block.iter().flatten() {
            *self.tried.entry(arm.clone()).or_default() += 1;
        }
        if !block.is_empty() {
            block.push(None);
        }
        self.random.shuffle(&mut block);
        block
    }

    pub fn learn(&mut self, block: &[Trial], point: &Point) {
        add_pairs(&mut self.pairs, block, point, Measure::WorkOrVisits);
    }

    /// The target that is surest to pay so far.
    pub fn leader(&self) -> Option<(&Target, Estimate)> {
        (self.pairs.keys())
            .filter(|target| **target != Target::Control)
            .filter_map(|target| Some((target, self.estimate(target)?)))
            .max_by(|one, other| one.1.low.total_cmp(&other.1.low))
    }

    fn is_control_due(&mut self) -> bool {
        let pairs = self.pairs.get(&Target::Control).and_then(|pairs| pairs.get(&CONTROL_PAUSE));
        let every = match pairs.and_then(|pairs| Estimate::of(pairs)) {
            Some(it) if it.experiments >= FEWEST_FOR_VERDICT => {
                let is_in_doubt = it.gain > CONTROL_TOLERANCE && it.low <= CONTROL_TOLERANCE;
                CONTROL_EVERY[if is_in_doubt { 1 } else { 2 }]
            }
            _ => CONTROL_EVERY[0],
        };
        self.blocks += 1;
        self.blocks.is_multiple_of(every)
    }

    fn tries(&self, arm: &Arm) -> usize {
        self.tried.get(arm).copied().unwrap_or(0)
    }

    fn speedups(&self) -> Vec<u8> {
        let mut speedups = self.settings.speedups.clone();
        if speedups.is_empty() {
            speedups.extend(CURVE_SPEEDUPS);
        }
        if self.settings.targets.is_empty() && !speedups.contains(&RANKING_SPEEDUP) {
            speedups.push(RANKING_SPEEDUP);
        }
        speedups
    }

    fn ranking_speedup(&self) -> u8 {
        ranking_speedup(self.speedups()).unwrap_or(RANKING_SPEEDUP)
    }

    fn estimate(&self, target: &Target) -> Option<Estimate> {
        Estimate::among(self.pairs.get(target)?.get(&self.ranking_speedup())?, self.candidates.len())
    }

    /// Its interval allows for being looked at after each experiment.
    fn is_settled(&self, target: &Target) -> bool {
        let has_verdict = |it: Estimate| it.experiments >= 2 * FEWEST_FOR_VERDICT && it.verdict() != Verdict::CantTell;
        self.tries(&(target.clone(), self.ranking_speedup())) >= MOST_EXPERIMENTS
            || self.estimate(target).is_some_and(has_verdict)
    }

    /// Arms get experiments in proportion to their weights.
    fn weighted_arms(&self) -> Vec<(Arm, f64)> {
        let ranking = self.ranking_speedup();
        let ranges = self.plausible_gains();
        let to_beat = ranges.iter().flatten().map(|range| range.0).fold(PAYS_ABOVE, f64::max);
        let named = !self.settings.targets.is_empty();
        let asked_for = !self.settings.speedups.is_empty();
        let mut arms = Vec::new();
        for ((target, share), range) in self.candidates.iter().zip(ranges) {
            let ceiling = share.min(1.0) * f64::from(ranking);
            let (weight, curve_weight) = match range {
                _ if named => (
                    1.0,
                    if asked_for {
                        1.0
                    } else if range.is_some_and(|(low, high)| low > PAYS_ABOVE || high < NO_GAIN_BELOW) {
                        0.5
                    } else {
                        0.15
                    },
                ),
                _ if self.is_screened => (if self.is_settled(target) { 0.0 } else { 1.0 }, 0.0),
                None => (if ceiling >= to_beat { 8.0 } else { 3.0 }, 0.0),
                Some((low, high)) if high.min(1.5 * ceiling).max(low) >= to_beat => {
                    (4.0, if low > PAYS_ABOVE { 1.5 } else { 0.0 })
                }
                Some((low, _)) if low > PAYS_ABOVE => (2.0, 0.75),
                // What looks hot is what users most need to see cleared.
                Some((_, high)) if high.min(ceiling) > NO_GAIN_BELOW => (1.5 + 2.5 * share.min(1.0), 0.0),
                Some(_) => (0.75, 0.0),
            };
            let curve_weight = if asked_for && weight > 0.0 { f64::max(curve_weight, 0.5) } else { curve_weight };
            for speedup in self.speedups() {
                let weight = if speedup == ranking { weight } else { curve_weight };
                arms.extend((weight > 0.0).then(|| ((target.clone(), speedup), weight)));
            }
        }
        arms
    }

    /// For each candidate with enough experiments, a range by the noise of all arms together.
    fn plausible_gains(&self) -> Vec<Option<(f64, f64)>> {
        let estimates = self.pairs.values().flat_map(BTreeMap::values).filter_map(|at| Estimate::of(at));
        let (squares, freedom) = estimates.fold((0.0, 0.0), |(squares, freedom), estimate| {
            let own = estimate.experiments as f64 - 1.0;
            (squares + own * estimate.spread.powi(2), freedom + own)
        });
        let spread = f64::sqrt(squares / f64::max(freedom, 1.0));
        let range = |(target, _): &(Target, f64)| {
            let estimate = self.estimate(target).filter(|it| it.experiments >= FIRST_EXPERIMENTS)?;
            let margin = 3.0 * spread / (estimate.experiments as f64).sqrt();
            Some((estimate.gain - margin, estimate.gain + margin))
        };
        self.candidates.iter().map(range).collect()
    }
}

/// Of the speedups tried, the one to rank by.
pub fn ranking_speedup(speedups: impl IntoIterator<Item = u8>) -> Option<u8> {
    speedups.into_iter().min_by_key(|&speedup| (speedup.abs_diff(RANKING_SPEEDUP), !speedup))
}
