//! What is measured of each run, and its change over the pairs.

use std::ops::{Deref, DerefMut, Index, IndexMut};

use serde::{Deserialize, Serialize};

use crate::stats::{Ratio, Spread, student_t};

const LARGEST_RATIO: f64 = 1e4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Wall,
    Cpu,
    Objects,
    PeakMemory,
    Queries,
    /// How many cores it could keep busy.
    Parallelism,
}

impl Measure {
    pub const OF_RUNS: [Self; 4] = [Self::Wall, Self::Cpu, Self::Objects, Self::PeakMemory];
    pub const OF_UNITS: [Self; 4] = [Self::Wall, Self::Cpu, Self::Objects, Self::Queries];

    pub fn key(self) -> &'static str {
        ["wall", "cpu", "objects", "peak_memory", "queries", "parallelism"][self as usize]
    }
}

/// `None` for what was not measured.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures(pub [Option<f64>; 6]);

impl Index<Measure> for Figures {
    type Output = Option<f64>;

    fn index(&self, measure: Measure) -> &Option<f64> {
        &self.0[measure as usize]
    }
}

impl IndexMut<Measure> for Figures {
    fn index_mut(&mut self, measure: Measure) -> &mut Option<f64> {
        &mut self.0[measure as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    pub name: Measure,
    /// Geometric means, in nanoseconds, bytes or things.
    pub before: i64,
    pub after: i64,
    /// Percent more in the new variant, with its interval.
    pub change: f64,
    pub low: f64,
    pub high: f64,
}

impl Change {
    /// Whether its direction is.
    pub fn is_known(&self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }
}

/// The old and the new variant's figures, pair by pair.
#[derive(Default)]
pub struct Series(Vec<[Figures; 2]>);

impl Deref for Series {
    type Target = Vec<[Figures; 2]>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Series {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Series {
    pub fn values(&self, measure: Measure) -> Vec<(f64, f64)> {
        self.iter().filter_map(|[old, new]| old[measure].zip(new[measure])).collect()
    }

    pub fn means(&self, measure: Measure) -> [f64; 2] {
        let values = self.values(measure);
        let sums = values.iter().fold([0.0; 2], |sums, it| [sums[0] + it.0, sums[1] + it.1]);
        sums.map(|sum| sum / values.len().max(1) as f64)
    }

    /// `None` with under two pairs, which give no interval.
    pub fn change(&self, name: Measure, miss: f64) -> Option<Change> {
        let values = Some(self.values(name)).filter(|it| it.len() > 1)?;
        let (means, ratios) = match values.iter().all(|it| it.0 > 0.0 && it.1 > 0.0) {
            true => by_logarithms(&values, miss),
            false => {
                let ratio = Ratio::of(&values)?;
                (self.means(name), [0.0, -1.0, 1.0].map(|side| (ratio.value + side * ratio.margin(miss)).max(0.0)))
            }
        };
        let ([before, after], [change, low, high]) =
            (means.map(|mean| mean.round() as i64), ratios.map(|ratio| 100.0 * (ratio - 1.0)));
        Some(Change { name, before, after, change, low, high })
    }

    pub fn changes(&self, measures: &[Measure], miss: f64) -> Vec<Change> {
        measures.iter().filter_map(|measure| self.change(*measure, miss)).collect()
    }
}

/// Geometric means, and their ratio with its bounds. Noise multiplies a run's time, and so one stalled run counts for
/// less this way.
fn by_logarithms(values: &[(f64, f64)], miss: f64) -> ([f64; 2], [f64; 3]) {
    let spread = |of: fn(&(f64, f64)) -> f64| Spread::of(&values.iter().map(|it| of(it).ln()).collect::<Vec<_>>());
    let ratio = spread(|it| it.1 / it.0);
    let margin = student_t(values.len() - 1, miss) * ratio.standard_error;
    // With two pairs a margin can be beyond any number.
    let bound = |side: f64| (ratio.mean + side * margin).exp().min(LARGEST_RATIO.max(ratio.mean.exp()));
    ([spread(|it| it.0), spread(|it| it.1)].map(|it| it.mean.exp()), [0.0, -1.0, 1.0].map(bound))
}
