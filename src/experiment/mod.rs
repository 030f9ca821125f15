//! Live experiments: trials in, the next trial and its estimate out.

pub mod candidates;
pub mod director;
pub mod estimate;
pub mod planner;
pub mod screening;
pub mod times;

#[cfg(test)]
mod tests;
