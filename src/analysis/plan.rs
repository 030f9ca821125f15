//! What other numbers of threads and workers would give.

mod advice;
mod calibration;
mod server;
mod suite;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::causal::{busy_at_times, grave};
use super::units::Failures;
use crate::Nanos;
use crate::replay::Refusal;
use crate::store::load::Recording;
pub use advice::Advice;

/// What the user asked for. Whatever is left out is chosen.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grid {
    pub threads: Vec<usize>,
    pub workers: Vec<usize>,
    pub cores: Option<usize>,
    pub pool: Option<usize>,
    /// Arrivals a second, for all workers together.
    pub rate: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    pub kind: &'static str,
    pub warnings: Vec<String>,
    pub assumptions: Vec<String>,
    /// What a job is: the spans of this point.
    pub of: String,
    pub recorded: Recorded,
    pub cores: usize,
    pub rate: Option<f64>,
    /// By workers, and then by threads.
    pub settings: Vec<Row>,
    pub advice: Advice,
    /// Places in `settings`: of one that the intervals support, and of one that only looks better.
    pub recommended: Option<usize>,
    pub worth_trying: Option<usize>,
    /// Live trials of fewer threads have set the cost of a switch between threads.
    pub is_calibrated: bool,
}

#[derive(Debug, Serialize)]
pub struct Recorded {
    pub threads: usize,
    pub workers: usize,
    pub per_second: f64,
    /// Of a suite's whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ns: Option<Nanos>,
}

#[derive(Debug, Default, Serialize)]
pub struct Row {
    pub threads: usize,
    pub workers: usize,
    /// At a given rate, that rate if it can be served.
    pub per_second: f64,
    pub low: f64,
    pub high: f64,
    pub capacity_per_second: f64,
    pub can_serve: bool,
    /// `None` where the queue would grow without end.
    pub p50_ns: Option<Nanos>,
    pub p99_ns: Option<Nanos>,
    pub gvl_busy: f64,
    pub memory_bytes: u64,
    /// Of a suite's whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ns: Option<Nanos>,
}

impl Plan {
    pub fn of(recording: &Recording, grid: &Grid) -> Result<Self, Refusal> {
        let mut plan = if recording.is_suite() { suite::plan(recording, grid) } else { server::plan(recording, grid) }?;
        let failures = Failures::of(&recording.profile).map(|it| it.text);
        plan.warnings.splice(..0, failures.into_iter().chain(recording.warnings.iter().cloned()));
        if let Some(reason) = grave(recording).or_else(|| busy_at_times(recording)) {
            (plan.advice, plan.recommended, plan.worth_trying) = (Advice::Withheld, None, None);
            plan.warnings.push(reason);
        }
        Ok(plan)
    }

    /// `baseline` is the recorded setting on the cores that were asked about.
    fn advising(of: String, recorded: Recorded, grid: &Grid, cores: usize, settings: Vec<Row>, baseline: &Row) -> Self {
        let (advice, place) = advice::choose(&settings, baseline, grid.rate);
        Self {
            kind: "plan",
            warnings: Vec::new(),
            assumptions: Vec::new(),
            of,
            recorded,
            cores,
            rate: grid.rate,
            settings,
            advice,
            recommended: place.filter(|_| advice != Advice::Measure),
            worth_trying: place.filter(|_| advice == Advice::Measure),
            is_calibrated: false,
        }
    }
}

impl Grid {
    fn cores(&self, recording: &Recording) -> usize {
        self.cores.unwrap_or(recording.header.cores).max(1)
    }
}

fn or_usual(given: &[usize], usual: &[usize]) -> Vec<usize> {
    let mut counts = if given.is_empty() { usual } else { given }.to_vec();
    counts.sort_unstable();
    counts.dedup();
    counts
}

fn doublings(asked: usize, recorded: usize) -> f64 {
    (asked as f64 / recorded as f64).log2().abs()
}
