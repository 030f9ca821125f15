//! Lengths of spans, counted in buckets about 4% wide.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::{MICROSECOND, Nanos};

const PER_DOUBLING: f64 = 16.0;
/// From 1 µs to over an hour.
pub const BUCKETS: usize = 512;

/// The buckets that are not empty, each with its count.
pub type Spans = Vec<(u16, u32)>;

#[derive(Default)]
#[repr(C)]
pub struct Histogram([[AtomicU32; 32]; BUCKETS / 32]);

impl Histogram {
    pub fn add(&self, span: Nanos) {
        let bucket = (span as f64 / MICROSECOND as f64).log2() * PER_DOUBLING;
        self.0.as_flattened()[(bucket as usize).min(BUCKETS - 1)].fetch_add(1, Relaxed);
    }

    pub fn read(&self) -> Vec<u32> {
        self.0.as_flattened().iter().map(|count| count.load(Relaxed)).collect()
    }
}

pub fn growth(before: &[u32], after: &[u32]) -> Spans {
    let grown =
        after.iter().zip(before.iter().chain(std::iter::repeat(&0))).map(|(after, before)| after.wrapping_sub(*before));
    (0..).zip(grown).filter(|(_, count)| *count > 0).collect()
}

/// The spans of many measurements together.
pub struct MergedSpans([f64; BUCKETS]);

impl MergedSpans {
    pub fn of<'a>(measurements: impl IntoIterator<Item = &'a Spans>) -> Self {
        let mut counts = [0.0; BUCKETS];
        for &(bucket, count) in measurements.into_iter().flatten() {
            counts[usize::from(bucket).min(BUCKETS - 1)] += f64::from(count);
        }
        Self(counts)
    }

    /// In nanoseconds. `None` with no span.
    pub fn percentile(&self, fraction: f64) -> Option<f64> {
        let mut left = fraction * self.0.iter().sum::<f64>();
        let mut buckets = self.0.iter().enumerate().filter(|(_, count)| **count > 0.0);
        let (bucket, count) = buckets.find(|(_, count)| {
            left -= **count;
            left <= 0.0
        })?;
        Some(MICROSECOND as f64 * ((bucket as f64 + 1.0 + left / count) / PER_DOUBLING).exp2())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_close() {
        let histogram = Histogram::default();
        histogram.add(-5);
        let before = histogram.read();
        (1..=1000).for_each(|span| histogram.add(span * 100 * MICROSECOND));
        let pool = MergedSpans::of([&growth(&before, &histogram.read())]);
        for fraction in [0.5, 0.99] {
            assert!((pool.percentile(fraction).unwrap() / (fraction * 1e8) - 1.0).abs() < 0.02);
        }
        assert_eq!(MergedSpans::of([]).percentile(0.5), None);
    }
}
