//! A recorded schedule in, predicted timings out. It is pure: the same schedule gives the same answer.
//!
//! `script` turns a schedule into steps, and `machine` plays those under the GVL's rules. `jobs` and
//! `threads` are the two ways to give them to threads, and `steady` chooses between those. `capacity` replays jobs
//! under other settings, `single` one of them alone, and `whole` a program from its start to its end.

mod capacity;
mod exchanges;
mod jobs;
mod machine;
mod places;
mod prediction;
mod resources;
mod script;
mod single;
mod steady;
mod stretches;
mod threads;
mod whole;

#[cfg(test)]
pub mod simulated;
#[cfg(test)]
mod tests;

pub use capacity::{Capacity, Traffic};
pub use places::{Place, Replayed};
pub use prediction::Prediction;
pub use single::SingleReplay;
pub use steady::{Load, Replay};
pub use stretches::Refusal;
pub use whole::{CriticalPath, CriticalStep, Test, WholeReplay};
