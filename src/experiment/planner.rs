//! Chooses which experiments to run next.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::estimate::{Estimate, Pairs, add_pairs};
use super::times::TargetTimes;
use crate::model::settings::{CausalSettings, Choice};
use crate::model::tuning::*;
use crate::model::{Point, Stacks, Target, Trial};

/// A target at one speedup.
pub type Arm = (Target, u8);

pub struct Planner {
    settings: CausalSettings,
    random: Rng,
    /// Each with its share of the time, largest first.
    candidates: Vec<(Target, f64)>,
    tried: BTreeMap<Arm, usize>,
    pairs: Pairs,
    blocks: usize,
}

impl Planner {
    pub fn new(settings: CausalSettings, seed: u64) -> Self {
        let candidates = settings.targets.iter().map(|target| (target.clone(), 1.0)).collect();
        let random = Rng::with_seed(seed);
        Self { settings, random, candidates, tried: BTreeMap::new(), pairs: Pairs::new(), blocks: 0 }
    }

    pub fn choose_candidates(&mut self, times: &TargetTimes, stacks: &Stacks) {
        if !self.settings.targets.is_empty() || self.settings.only_watches {
            return;
        }
        let mut candidates: Vec<_> = (times.targets.iter())
            .map(|(target, seen)| (target, times.share(&seen.presence)))
            .filter(|(_, share)| *share >= SMALLEST_CANDIDATE_SHARE)
            .filter(|(target, _)| match (target, self.settings.choice) {
                (Target::Line { .. }, choice) => choice != Choice::Waits,
                (Target::Wait { .. }, choice) => choice != Choice::Lines,
                (Target::Gc, choice) => choice == Choice::All,
                (method, choice) => choice == Choice::All && is_diffuse(method, times, stacks),
            })
            .map(|(target, share)| (target.clone(), share))
            .collect();
        candidates.sort_by(|one, other| other.1.total_cmp(&one.1));
        candidates.truncate(MOST_CANDIDATES);
        self.candidates = candidates;
    }

    /// The next experiments and their baseline (`None`), in random order. Empty with no candidate.
    pub fn next_block(&mut self, may_control: bool) -> Vec<Option<Arm>> {
        let mut arms = self.weighted_arms();
        let turn = |(arm, weight): &(Arm, f64)| (self.tries(arm) as f64 + 0.5) / weight;
        arms.sort_by(|one, other| turn(one).total_cmp(&turn(other)));
        let mut block: Vec<_> = arms.into_iter().take(EXPERIMENTS_PER_BLOCK).map(|(arm, _)| Some(arm)).collect();
        if may_control && block.iter().flatten().any(|(_, speedup)| *speedup > 0) && self.is_control_due() {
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
        add_pairs(&mut self.pairs, block, point);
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
        Estimate::of(self.pairs.get(target)?.get(&self.ranking_speedup())?)
    }

    /// Arms get experiments in proportion to their weights. No weight is zero and none depends on
    /// an arm's own spread, because stopping at a lucky narrow interval would make it dishonest.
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
                _ if named => (1.0, if asked_for { 1.0 } else { 0.5 }),
                None => (if ceiling >= to_beat { 8.0 } else { 3.0 }, 0.0),
                Some((low, high)) if high.min(1.5 * ceiling).max(low) >= to_beat => {
                    (4.0, if low > PAYS_ABOVE { 1.5 } else { 0.0 })
                }
                Some((low, _)) if low > PAYS_ABOVE => (2.0, 0.75),
                // What looks hot is what users most need to see cleared.
                Some((_, high)) if high.min(ceiling) > NO_GAIN_BELOW => (1.5 + 2.5 * share.min(1.0), 0.0),
                Some(_) => (0.75, 0.0),
            };
            let curve_weight = if asked_for { f64::max(curve_weight, 0.5) } else { curve_weight };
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

/// An outer method always gains more than its parts, and says less. One is worth trying only when
/// its cost is its own, and spread so thinly that none of its lines shows it.
fn is_diffuse(method: &Target, times: &TargetTimes, stacks: &Stacks) -> bool {
    let whole = &times.targets[method];
    let parts: Vec<f64> = (times.targets.iter())
        .filter(|(target, part)| target.location().is_some() && part.frame == whole.frame)
        .map(|(_, part)| part.presence.undisturbed)
        .collect();
    let time = whole.presence.undisturbed;
    whole.frame.is_some_and(|frame| stacks.frame(frame).in_scope)
        && parts.iter().sum::<f64>() >= 0.9 * time
        && parts.iter().all(|part| *part <= 0.25 * time)
}
