//! Inside a profiled process: from thread events and raw frames to weighted samples.

pub mod activity;
pub mod backoff;
pub mod cpu;
pub mod labels;
pub mod scope;
pub mod stack_table;
pub mod unsampled;
