//! A program that ends, replayed from its command's start to its end: every thread of every process,
//! and the commands that they wait for.

mod children;
mod graph;
mod lives;
mod machine;
mod pipes;
mod polls;
mod pools;
mod processes;
mod suite;
mod threads;

#[cfg(test)]
mod tests;

pub use suite::Test;

use std::ops::Range;

use super::places::Speedups;
use super::prediction::Prediction;
use super::stretches::Refusal;
use super::{Place, Replayed};
use crate::Nanos;
use crate::model::runs::{Command, Run};
use crate::model::schedule::Schedule;
use crate::model::tuning::FAITHFUL_WITHIN;
use crate::model::{Point, StackId, Stacks};
use graph::Graph;
use machine::{Outcome, Rules};

pub struct WholeReplay {
    /// Each with its part of the places.
    graphs: Vec<(Graph, Range<usize>)>,
    places: Vec<Place>,
    cores: usize,
    /// For each run with no change: with the links that are only guessed, and without.
    unchanged: Vec<[Nanos; 2]>,
    /// By how many percent the replay of the runs as they were is slower than they were.
    pub error: f64,
}

/// A stretch of the chain of work and waits that the end of the run waited for.
#[derive(Clone, Debug)]
pub struct CriticalStep {
    pub within: Range<Nanos>,
    pub pid: u32,
    /// `None` for a process's start-up or exit, and for a command.
    pub actor: Option<u32>,
    pub places: Vec<Place>,
}

pub struct CriticalPath {
    pub steps: Vec<CriticalStep>,
    /// The time in which at most one thread or command was at work or waiting for something outside.
    pub serial: Nanos,
    pub length: Nanos,
}

impl WholeReplay {
    /// `schedule` is in order of time. `native` tells the waits that are work without the GVL.
    pub fn of(
        schedule: &Schedule,
        runs: &[Run],
        commands: &[Command],
        stacks: &Stacks,
        native: &dyn Fn(StackId) -> bool,
        cores: usize,
    ) -> Result<Self, Refusal> {
        let cores = cores.max(1);
        let build = |run: &Run| processes::build(schedule, run, commands, stacks, native, cores);
        let graphs: Vec<_> = runs.iter().filter_map(build).collect();
        let play =
            |graph: &Graph, rules| machine::play(graph, cores, rules).map(|it| it.length).ok_or(Refusal::Tangled);
        let (mut unchanged, mut as_run) = (Vec::new(), 0);
        for graph in &graphs {
            let length = play(graph, Rules::default())?;
            let without_guesses = if graph.has_guesses {
                play(graph, Rules { skips_guesses: true, ..Rules::default() })?
            } else {
                length
            };
            unchanged.push([length, without_guesses]);
            as_run +=
                if graph.has_pauses { play(graph, Rules { keeps_pauses: true, ..Rules::default() })? } else { length };
        }
        let recorded: Nanos = graphs.iter().map(|graph| graph.recorded).sum();
        let error = 100.0 * (as_run as f64 / recorded.max(1) as f64 - 1.0);
        let mut places = Vec::new();
        let hand_over = |mut graph: Graph| {
            let first = places.len();
            places.extend(std::mem::take(&mut graph.places));
            (graph, first..places.len())
        };
        let graphs: Vec<_> = graphs.into_iter().map(hand_over).collect();
        match () {
            () if graphs.is_empty() => Err(Refusal::NoSchedule),
            () if error.abs() > FAITHFUL_WITHIN => Err(Refusal::Unfaithful(error)),
            () => Ok(Self { graphs, places, cores, unchanged, error }),
        }
    }

    pub fn runs(&self) -> usize {
        self.graphs.len()
    }

    /// Of the mean run, without the profiler's pauses.
    pub fn length(&self) -> Nanos {
        self.unchanged.iter().map(|it| it[0]).sum::<Nanos>() / self.graphs.len() as Nanos
    }

    /// Of the first run.
    pub fn critical_path(&self) -> Option<CriticalPath> {
        let (graph, _) = self.graphs.first()?;
        let rules = Rules { traces: true, ..Rules::default() };
        let Outcome { length, serial, path } = machine::play(graph, self.cores, rules)?;
        let step = |(actor, steps, within): (usize, Range<usize>, Range<Nanos>)| {
            let actor = &graph.actors[actor];
            let places = actor.steps[steps].iter().flat_map(|step| &self.places[step.places()]).copied().collect();
            CriticalStep { within, pid: actor.pid, actor: actor.number, places }
        };
        Some(CriticalPath { steps: path.into_iter().map(step).collect(), serial, length })
    }

    /// By how much the mean run would be shorter with no time at the places that are chosen.
    pub fn saving(&self, is_chosen: impl Iterator<Item = bool>) -> Option<Nanos> {
        let percents: Vec<_> = is_chosen.map(|it| 100 * u8::from(it)).collect();
        Some((self.predict_runs(&percents)?.gain / 100.0 * self.length() as f64).max(0.0) as Nanos)
    }

    fn predict_runs(&self, percents: &[u8]) -> Option<Prediction> {
        let (mut before, mut after, mut unguessed, mut variance) = (Vec::new(), Vec::new(), [0.0; 2], 0.0);
        for ((graph, own), unchanged) in self.graphs.iter().zip(&self.unchanged) {
            let speedups = Speedups { places: &self.places[own.clone()], percents: percents.get(own.clone())? };
            let play = |skips_guesses| match speedups.are_none() {
                true => Some(unchanged[usize::from(skips_guesses)]),
                false => Some(
                    machine::play(graph, self.cores, Rules { speedups, skips_guesses, ..Rules::default() })?.length,
                ),
            };
            let length = play(false)?;
            before.push(unchanged[0] as f64);
            after.push(length as f64);
            let other = if graph.has_guesses { play(true)? } else { length };
            unguessed = [unguessed[0] + unchanged[1] as f64, unguessed[1] + other as f64];
            variance += speedups.sampling_variance();
        }
        let prediction = Prediction::of_runs(&before, &after, variance.sqrt(), self.error);
        Some(prediction.including(100.0 * (1.0 - unguessed[1] / unguessed[0].max(1.0))).without_loss())
    }
}

impl Replayed for WholeReplay {
    fn places(&self) -> &[Place] {
        &self.places
    }

    fn predict(&self, percents: &[u8]) -> Vec<(Point, Prediction)> {
        self.predict_runs(percents).map(|it| (Point::whole_run(), it)).into_iter().collect()
    }
}
