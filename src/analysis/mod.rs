//! From a recording to the facts that reports show.

pub mod boot;
pub mod causal;
pub mod compare;
pub mod diff;
pub mod effect;
pub mod fixes;
pub mod gc;
pub mod memory;
mod noise;
mod outside;
mod pace;
pub mod plan;
pub mod requests;
pub mod shape;
pub mod summary;
pub mod totals;
pub mod tree;
pub mod tune;
pub mod units;
pub mod unrecorded;
