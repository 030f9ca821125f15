//! How far two recordings of the same program would differ by chance.

use rustc_hash::FxHashMap;

use super::units::Index;
use crate::Nanos;
use crate::model::{Profile, Sample, State};
use crate::stats::{MISS, Spread, student_t};

const BLOCKS: usize = 8;

/// A recording's time in a few blocks, whose spread shows its noise.
pub struct Blocks<'a> {
    /// Each sample that counts, with its block.
    samples: Vec<(&'a Sample, usize)>,
    /// What each block's time is multiplied by, to stand for the whole measure.
    scales: [f64; BLOCKS],
}

impl<'a> Blocks<'a> {
    /// The measure is all time. Blocks are stretches of the recording.
    pub fn by_time(profile: &'a Profile) -> Self {
        let times = profile.samples.iter().map(|it| it.at);
        let (first, last) = (times.clone().min().unwrap_or(0), times.max().unwrap_or(0));
        let block = |at: Nanos| ((at - first) as f64 / (last - first + 1) as f64 * BLOCKS as f64) as usize;
        Self {
            samples: profile.samples.iter().map(|it| (it, block(it.at).min(BLOCKS - 1))).collect(),
            scales: [BLOCKS as f64; BLOCKS],
        }
    }

    /// The measure is the time in one request or job, less its queueing for the GVL, which says more
    /// about the load than about the code. `None` with too few of them.
    pub fn by_unit(profile: &'a Profile) -> Option<Self> {
        let (index, count) = (Index::of(profile), profile.units.len());
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by_key(|unit| profile.units[*unit].ended);
        let (mut blocks, mut sizes) = (vec![0; count], [0.0; BLOCKS]);
        for (rank, unit) in order.into_iter().enumerate() {
            blocks[unit] = rank * BLOCKS / count;
            sizes[blocks[unit]] += 1.0;
        }
        let working = profile.samples.iter().filter(|it| it.state != State::GvlWait);
        let samples: Vec<_> =
            working.filter_map(|it| Some((it, blocks[index.unit_at(it.thread, it.middle())?]))).collect();
        (count >= BLOCKS && !samples.is_empty()).then(|| Self { samples, scales: sizes.map(f64::recip) })
    }

    /// The measure for each key that `key_of` gives.
    pub fn spreads<K: std::hash::Hash + Eq>(&self, key_of: impl Fn(&Sample) -> K) -> FxHashMap<K, Spread> {
        let mut sums = FxHashMap::<K, [f64; BLOCKS]>::default();
        for &(sample, block) in &self.samples {
            sums.entry(key_of(sample)).or_default()[block] += sample.weight as f64 * self.scales[block];
        }
        sums.into_iter().map(|(key, blocks)| (key, Spread::of(&blocks))).collect()
    }
}

/// For each key, the variance of its count of objects, when one in N was sampled by chance.
pub fn count_variances<K: std::hash::Hash + Eq>(
    samples: &[Sample],
    key_of: impl Fn(&Sample) -> K,
) -> FxHashMap<K, f64> {
    // Samples at one place are joined, so each weight is a multiple of N. In windows, each has an N of its own.
    let divisor = samples.iter().fold(0, |divisor, it| common_divisor(divisor, it.weight));
    let step = (divisor > 1 || samples.iter().any(|it| it.weight == 1)).then_some(divisor);
    let mut variances = FxHashMap::default();
    for it in samples {
        *variances.entry(key_of(it)).or_default() += it.weight as f64 * (step.unwrap_or(it.weight) - 1) as f64;
    }
    variances
}

fn common_divisor(one: i64, other: i64) -> i64 {
    if other == 0 { one } else { common_divisor(other, one % other) }
}

/// To each side, for an ordinary interval.
pub fn margin(variance: f64) -> f64 {
    student_t(usize::MAX, MISS) * variance.sqrt()
}
