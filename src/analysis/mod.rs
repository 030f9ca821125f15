//! From a recording to the facts that reports show.

pub mod causal;
