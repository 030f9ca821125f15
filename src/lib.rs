//! The core of Corkscrews. It never sees Ruby, the clock or a source of randomness: the extension
//! passes those in, so everything here can be tested exactly.

#![forbid(unsafe_code)]

// Each module imports only those above it, which `test/structure_test.rb` checks.
pub mod atomic;
mod error;

mod stats;

mod tally;

pub mod model;

pub mod words;

pub mod wire;

pub mod runtime;

pub mod recorder;

pub mod replay;

pub mod experiment;

pub mod store;

pub mod analysis;

pub mod report;

pub mod coordinator;

pub use error::{Error, Result};
pub use tally::Tally;

/// A duration, or a reading of the monotonic clock. Signed, because a debt can be negative.
pub type Nanos = i64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

/// Names a file, method or progress point alike in every process (FNV-1a). Never 0, which means
/// "none", and small enough to be a Ruby fixnum.
pub fn key_of(name: &[u8]) -> u64 {
    let hash = name
        .iter()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3));
    (hash >> 2).max(1)
}

/// Property tests try the same cases every time, and write no file.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
