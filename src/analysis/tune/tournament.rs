//! Runs variants in turns, drops clear losers, and confirms the leader on fresh runs. Only those name a winner: the
//! best of many noisy figures always looks better than it is.

use std::collections::BTreeMap;

use crate::analysis::effect::Effect;
use crate::experiment::estimate::Estimate;
use crate::model::tuning::{CONFIRMING_PAIRS, MOST_ROUNDS};
use crate::{MILLISECOND, Nanos};

/// The places of its choices. The command as it is has none.
pub type Variant = Vec<usize>;
/// Time, latency and peak memory.
pub type Figures = [Option<f64>; 3];
/// A run's figures or why it failed, and how long it took.
pub type Attempt = (Result<Figures, String>, Nanos);
type Round = BTreeMap<Variant, Figures>;

const TIME: usize = 0;

pub struct Tournament<'a> {
    /// For each choice. Those of one kind set the same names, and are rivals. The others can be used together.
    kinds: Vec<String>,
    run: &'a mut dyn FnMut(&[usize]) -> Option<Attempt>,
    time_left: Nanos,
    longest: Nanos,
    alive: Vec<usize>,
    pub rounds: Vec<Round>,
    pub confirmation: Vec<Round>,
    pub failures: BTreeMap<Variant, String>,
    pub leader: Option<Variant>,
}

/// Percent less of a figure than `other` had in the same rounds.
pub fn change(rounds: &[Round], variant: &[usize], other: &[usize], figure: usize) -> Option<Effect> {
    let pair = |round: &Round| Some((round.get(other)?[figure]?, round.get(variant)?[figure]?));
    let Estimate { gain, low, high, .. } = Estimate::of_figures(&rounds.iter().filter_map(pair).collect::<Vec<_>>())?;
    Some(Effect { gain, low, high })
}

impl<'a> Tournament<'a> {
    pub fn new(kinds: Vec<String>, budget: Nanos, run: &'a mut dyn FnMut(&[usize]) -> Option<Attempt>) -> Self {
        Self {
            alive: (0..kinds.len()).collect(),
            kinds,
            run,
            time_left: budget,
            longest: MILLISECOND,
            rounds: Vec::new(),
            confirmation: Vec::new(),
            failures: BTreeMap::new(),
            leader: None,
        }
    }

    /// `None` if it was interrupted.
    pub fn play(&mut self) -> Option<()> {
        self.explore()?;
        while self.rounds.len() < MOST_ROUNDS && self.alive.len() > 1 && self.affords_round() {
            self.explore()?;
        }
        let best = self.best_of_each_kind();
        let helps = best.iter().enumerate().filter(|(rank, (_, effect))| *rank == 0 || effect.low > 0.0);
        self.leader = Some(helps.map(|(_, (choice, _))| *choice).collect()).filter(|it: &Variant| !it.is_empty());
        let Some(leader) = self.leader.clone() else { return Some(()) };
        for pair in 0..(self.runs_left() / 2).min(*CONFIRMING_PAIRS.end()) {
            if !self.has_failed(&leader) && !self.has_failed(&[]) {
                let round = self.run_round(vec![Vec::new(), leader.clone()], pair)?;
                self.confirmation.push(round);
            }
        }
        Some(())
    }

    pub fn winner(&self) -> Option<&Variant> {
        let leader = self.leader.as_ref().filter(|leader| !self.has_failed(leader))?;
        let is_better = change(&self.confirmation, leader, &[], TIME)?.low > 0.0;
        (is_better && self.confirmation.len() >= *CONFIRMING_PAIRS.start()).then_some(leader)
    }

    fn has_failed(&self, variant: &[usize]) -> bool {
        self.failures.contains_key(variant)
    }

    fn explore(&mut self) -> Option<()> {
        let baseline = (!self.has_failed(&[])).then(Vec::new);
        let variants = baseline.into_iter().chain(self.alive.iter().map(|choice| vec![*choice])).collect();
        let round = self.run_round(variants, self.rounds.len())?;
        self.rounds.push(round);
        let best = self.best_of_each_kind();
        let stays = |choice: &usize| {
            let loses_to =
                |other: &[usize]| change(&self.rounds, &[*choice], other, TIME).is_some_and(|it| it.high < 0.0);
            let rival = best.iter().find(|(other, _)| self.kinds[*other] == self.kinds[*choice]);
            !(self.has_failed(&[*choice]) || loses_to(&[]) || rival.is_some_and(|(other, _)| loses_to(&[*other])))
        };
        self.alive = self.alive.iter().copied().filter(stays).collect();
        Some(())
    }

    /// The best first.
    fn best_of_each_kind(&self) -> Vec<(usize, Effect)> {
        let sound = self.alive.iter().filter(|choice| !self.has_failed(&[**choice]));
        let mut tried: Vec<_> = sound.filter_map(|it| Some((*it, change(&self.rounds, &[*it], &[], TIME)?))).collect();
        tried.sort_by(|one, other| other.1.gain.total_cmp(&one.1.gain));
        let mut seen = std::collections::BTreeSet::new();
        tried.retain(|(choice, _)| seen.insert(&self.kinds[*choice]));
        tried
    }

    /// Each `number` starts with another variant, so that drift cancels.
    fn run_round(&mut self, mut variants: Vec<Variant>, number: usize) -> Option<Round> {
        let (mut round, first) = (Round::new(), number % variants.len().max(1));
        variants.rotate_left(first);
        for variant in variants {
            if self.runs_left() == 0 {
                break;
            }
            let (outcome, time) = (self.run)(&variant)?;
            (self.time_left, self.longest) = (self.time_left - time, self.longest.max(time));
            match outcome {
                Ok(figures) => _ = round.insert(variant, figures),
                Err(failure) => _ = self.failures.insert(variant, failure),
            }
        }
        Some(round)
    }

    fn affords_round(&self) -> bool {
        self.runs_left() > self.alive.len() + 2 * (CONFIRMING_PAIRS.start() + 1)
    }

    fn runs_left(&self) -> usize {
        (self.time_left / self.longest).max(0) as usize
    }
}
