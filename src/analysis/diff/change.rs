//! One row of a diff.

use std::cmp::Reverse;

use serde::Serialize;

use crate::Nanos;
use crate::stats::{MISS, Spread, student_t};

#[derive(Debug, Default, Serialize)]
pub struct Change {
    pub name: String,
    pub file: Option<String>,
    /// With what it calls.
    pub before_total_ns: Nanos,
    pub after_total_ns: Nanos,
    /// The times are those of one visit to a throughput point.
    pub is_rate: bool,
    pub before_ns: Nanos,
    pub after_ns: Nanos,
    /// Calls, visits or collections.
    pub before_count: u64,
    pub after_count: u64,
    /// Two recordings of the same program could differ by this much. `None` where that is unknown.
    pub noise_ns: Option<Nanos>,
    pub within_noise: bool,
    /// Where the machine's speed changed: the change that is left without that.
    pub against_rest_ns: Option<Nanos>,
}

/// Something that was counted exactly, which no machine's speed changes.
#[derive(Debug, Serialize)]
pub struct Count {
    pub name: &'static str,
    pub before: f64,
    pub after: f64,
}

impl Change {
    pub(super) fn importance(&self) -> impl Ord + use<> {
        (self.within_noise && self.before_count == self.after_count, Reverse(self.own_change().unsigned_abs()))
    }

    /// What the program is to blame for.
    pub fn own_change(&self) -> Nanos {
        self.against_rest_ns.unwrap_or(self.after_ns - self.before_ns)
    }

    pub fn percent(&self) -> f64 {
        self.percent_of(self.after_ns - self.before_ns)
    }

    pub fn percent_of(&self, amount: Nanos) -> f64 {
        100.0 * amount as f64 / self.before_ns.max(1) as f64
    }

    /// Work that belongs to one phase differs from block to block, which looks like noise and is none.
    pub(super) fn see_plain_change(&mut self, least: Nanos) {
        let most = self.before_ns.min(self.before_ns + self.own_change()).max(least);
        self.noise_ns = self.noise_ns.map(|noise| noise.min(most));
        self.within_noise &= self.own_change().abs() <= most;
    }

    pub(super) fn with_spreads(self, spreads: [Option<&Spread>; 2]) -> Self {
        let [before, after] = spreads.map(|spread| spread.copied().unwrap_or_default());
        let freedom = before.count.max(after.count).saturating_sub(1);
        self.with_noise(student_t(freedom, MISS) * before.standard_error.hypot(after.standard_error))
    }

    /// It keeps any larger noise that it has.
    pub(super) fn with_noise(self, noise: f64) -> Self {
        let noise = self.noise_ns.unwrap_or(0).max(noise as Nanos);
        Self { noise_ns: Some(noise), within_noise: self.after_ns.abs_diff(self.before_ns) <= noise as u64, ..self }
    }
}
