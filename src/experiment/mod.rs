//! Live experiments: trials in, the next trial and its estimate out.

pub mod director;
pub mod estimate;
pub mod planner;
pub mod times;

#[cfg(test)]
mod tests;
