//! A recorded schedule in, predicted timings out. It is pure: the same schedule gives the same answer.
//!
//! `script` turns a schedule into steps, and `machine` plays those under the GVL's rules. `jobs` and
//! `threads` are the two ways to cast them, and `predictor` chooses between those. `capacity` replays jobs
//! under other settings.

mod capacity;
mod jobs;
mod machine;
mod predictor;
mod resources;
mod script;
mod stretches;
mod threads;

#[cfg(test)]
pub mod simulated;
#[cfg(test)]
mod tests;

pub use capacity::Capacity;
pub use machine::Change;
pub use predictor::{Load, Prediction, Predictor, Replay};
pub use stretches::Refusal;
