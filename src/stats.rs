//! Means and their intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that an ordinary interval misses.
pub const MISS: f64 = 0.05;

/// How many standard errors to each side make an interval that misses with this chance.
pub fn student_t(freedom: usize, miss: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom.clamp(1, 1000) as f64).map_or(f64::INFINITY, |it| it.inverse_cdf(1.0 - miss / 2.0))
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    pub mean: f64,
    /// Of the mean.
    pub standard_error: f64,
    pub count: usize,
}

impl Spread {
    pub fn of(values: &[f64]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count.max(1.0);
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self { mean, standard_error: (squares / (count * (count - 1.0)).max(1.0)).sqrt(), count: values.len() }
    }
}

/// The sum of the second figures of some pairs, over the sum of the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// The standard deviation of one pair's ratio. 0 for a single pair.
    pub spread: f64,
    pub count: usize,
}

impl Ratio {
    /// `None` unless the first figures come to more than 0.
    pub fn of(pairs: &[(f64, f64)]) -> Option<Self> {
        let (before, after) = pairs.iter().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
        let (value, count) = ((before > 0.0).then(|| after / before)?, pairs.len() as f64);
        let squares: f64 = pairs.iter().map(|(before, after)| (after - value * before).powi(2)).sum();
        Some(Self { value, spread: (squares / (count - 1.0).max(1.0)).sqrt() * count / before, count: pairs.len() })
    }

    /// By how many percent the second figures are less.
    pub fn gain(&self) -> f64 {
        (100.0 * (1.0 - self.value)).min(100.0)
    }

    /// To each side of the value, for an interval that misses with this chance.
    pub fn margin(&self, miss: f64) -> f64 {
        student_t(self.count.saturating_sub(1), miss) * self.spread / (self.count as f64).sqrt()
    }
}

/// The value at this fraction of the way through `sorted`, by nearest rank.
pub fn percentile<T: Copy>(sorted: &[T], fraction: f64) -> Option<T> {
    let rank = (fraction * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_match_the_table() {
        for (freedom, miss, quantile) in [(1, 0.05, 12.706), (8, 0.05, 2.306), (120, 0.05, 1.980), (5, 0.01, 4.032)] {
            assert!((student_t(freedom, miss) - quantile).abs() < 0.002);
        }
    }
}
