//! The real effect of settings, from runs under each.

mod tournament;
mod yardstick;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::effect::Effect;
use crate::Nanos;
use crate::model::tuning::CONFIRMING_PAIRS;
pub use tournament::{Attempt, Figures};
use tournament::{Tournament, Variant};
pub use yardstick::Yardstick;

/// Environment variables that are tried as one.
#[derive(Clone, Debug, Deserialize)]
pub struct Choice {
    pub variables: Vec<(String, String)>,
    /// Each as a shell takes it.
    pub typed: Vec<String>,
}

#[derive(Serialize)]
pub struct Tuning {
    pub kind: &'static str,
    pub warnings: Vec<String>,
    pub winner: Option<BTreeMap<String, String>>,
    pub variants: Vec<Row>,
    /// Time is that of one visit to a throughput point.
    pub is_rate: bool,
}

/// The leader's figures are those of its fresh runs. Gains are against the command as it is.
#[derive(Serialize)]
pub struct Row {
    pub environment: BTreeMap<String, String>,
    #[serde(skip)]
    pub typed: Vec<String>,
    pub failure: Option<String>,
    pub confirmed: bool,
    pub runs: usize,
    pub time: Option<Effect>,
    pub latency: Option<Effect>,
    pub memory: Option<Effect>,
}

impl Tuning {
    /// `run` gets the places of the choices to apply, and gives `None` once it is interrupted.
    pub fn of(
        choices: &[Choice],
        budget: Nanos,
        is_rate: bool,
        run: &mut dyn FnMut(&[usize]) -> Option<Attempt>,
    ) -> Self {
        let names =
            |choice: &Choice| choice.variables.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join("=");
        let mut tournament = Tournament::new(choices.iter().map(names).collect(), budget, run);
        let is_interrupted = tournament.play().is_none();
        let chosen = |variant: &Variant| variant.iter().map(|place| choices[*place].clone()).collect::<Vec<_>>();
        let environment = |variant: &Variant| chosen(variant).into_iter().flat_map(|it| it.variables).collect();
        let row = |variant: &Variant| {
            let confirmed = tournament.leader.as_ref() == Some(variant) && tournament.confirmation.len() > 1;
            let rounds = if confirmed { &tournament.confirmation } else { &tournament.rounds };
            let [time, latency, memory] = [0, 1, 2].map(|figure| tournament::change(rounds, variant, &[], figure));
            Row {
                environment: environment(variant),
                typed: chosen(variant).into_iter().flat_map(|it| it.typed).collect(),
                failure: tournament.failures.get(variant).cloned(),
                confirmed,
                runs: rounds.iter().filter(|round| round.contains_key(variant)).count(),
                time,
                latency,
                memory,
            }
        };
        let is_short = tournament.leader.is_some() && tournament.confirmation.len() < *CONFIRMING_PAIRS.start();
        let warning = match tournament.failures.get(&Variant::new()) {
            Some(failure) => Some(format!("The command as it is failed: {failure}.")),
            None if is_interrupted => Some("It was interrupted, so these are the figures so far.".into()),
            None => is_short.then(|| "The budget ran out before the leader was confirmed: raise --budget.".into()),
        };
        let together = tournament.leader.clone().filter(|leader| leader.len() > 1);
        let variants = (0..choices.len()).map(|place| vec![place]).chain(together);
        Self {
            kind: "tune",
            warnings: warning.into_iter().collect(),
            // A run that is cut short has no length fixed beforehand, and so proves nothing.
            winner: tournament.winner().filter(|_| !is_interrupted).map(environment),
            variants: variants.map(|variant| row(&variant)).collect(),
            is_rate,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SECOND;

    fn winner(choices: &[(&str, &str)], mut time: impl FnMut(&[usize]) -> f64) -> Option<Vec<(String, String)>> {
        let choice = |it: &(&str, &str)| Choice { variables: vec![(it.0.into(), it.1.into())], typed: Vec::new() };
        let mut run = |variant: &[usize]| Some((Ok([Some(time(variant)), None, None]), 10 * SECOND));
        let choices: Vec<_> = choices.iter().map(choice).collect();
        Tuning::of(&choices, 600 * SECOND, false, &mut run).winner.map(|it| it.into_iter().collect())
    }

    #[test]
    fn identical_variants_name_a_winner_in_at_most_one_run_of_twenty() {
        let winners = |best: f64| {
            let play = |seed: &u64| {
                let (mut random, mut runs) = (fastrand::Rng::with_seed(*seed), 0.0_f64);
                let time = |variant: &[usize]| {
                    runs += 1.0;
                    (1.0 + 0.1 * (runs / 9.0).sin())
                        * (0.9 + 0.2 * random.f64())
                        * if variant == [2] { best } else { 1.0 }
                };
                winner(&["1", "2", "3", "4", "5", "6"].map(|value| ("A", value)), time).is_some()
            };
            (0..400).filter(play).count()
        };
        assert!(winners(1.0) <= 20);
        assert!(winners(0.7) >= 380);
    }

    #[test]
    fn a_small_gain_is_kept_beside_a_large_one() {
        let (mut random, costs) = (fastrand::Rng::with_seed(1), [0.5, 0.7, 0.9, 1.05]);
        let time =
            |variant: &[usize]| variant.iter().map(|it| costs[*it]).product::<f64>() * (0.99 + 0.02 * random.f64());
        let found = winner(&[("WORKERS", "2"), ("WORKERS", "3"), ("JIT", "1"), ("ARENAS", "2")], time);
        assert_eq!(found.unwrap(), [("JIT".into(), "1".into()), ("WORKERS".into(), "2".into())]);
    }
}
