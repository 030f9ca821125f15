//! From a recording to the facts that reports show.

pub mod boot;
pub mod causal;
pub mod compare;
pub mod diff;
pub mod fixes;
pub mod gc;
pub mod memory;
mod noise;
mod pace;
pub mod plan;
pub mod shape;
pub mod summary;
pub mod totals;
pub mod tree;
pub mod units;
pub mod unrecorded;
