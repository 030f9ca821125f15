//! Virtual speedups: the state that processes share, the ledger that keeps their clocks in step,
//! and the planning of experiments.

pub mod board;
pub mod census;
pub mod channels;
pub mod director;
pub mod engine;
pub mod estimate;
pub mod experiment;
pub mod histogram;
pub mod ledger;
pub mod planner;
pub mod points;
pub mod ring;
pub mod spans;
pub mod timeslice;
pub mod tuning;

#[cfg(test)]
mod tests;
