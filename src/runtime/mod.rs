//! What runs inside the profiled program: shared atomics, the delay ledger, and the capture of stacks
//! and calls.

pub mod activity;
pub mod addresses;
pub mod backoff;
pub mod budget;
pub mod channels;
pub mod cpu;
pub mod engine;
pub mod fibers;
pub mod gc_log;
pub mod gc_tracker;
pub mod lease;
pub mod ledger;
pub mod points;
pub mod repetitions;
pub mod retention;
pub mod ring;
pub mod shadow;
pub mod shared;
pub mod sites;
pub mod spans;
pub mod timeslice;
pub mod treatment;
pub mod turns;
pub mod unsampled;
pub mod watch_list;
