//! Chooses the allocations to follow. A rare site is followed closely, and so is one whose objects
//! are large, since a few huge strings or one growing array would slip through an even sample.

use rustc_hash::FxHashMap;

/// Past this many, all counts start afresh.
const MOST_SITES: usize = 1 << 18;
const PAIRS: usize = 1 << 14;
/// A sample stands for at most one in this many of its site's objects so far.
const RAMP: u64 = 4;
/// And for about this many bytes that stay.
const BYTES_PER_SAMPLE: f32 = 32_768.0;

#[derive(Default)]
struct Site {
    /// Objects since the last sample, and how many there will be at the next.
    passed: u32,
    gap: u32,
    seen: u64,
    /// The mean of its followed objects that stay, at the last census.
    size: f32,
    /// Objects that have met their first collection, and those that it left.
    judged: f32,
    survived: f32,
}

/// The allowances of two sites.
#[derive(Clone, Copy, Default)]
struct Pair {
    /// Part of each site's hash.
    marks: [u16; 2],
    /// How many more of its objects may pass. Its `passed` has those already.
    left: [u16; 2],
    /// The pair that was needed after this one last time.
    next: u16,
}

pub struct Sites {
    longest_gap: u64,
    random: fastrand::Rng,
    sites: FxHashMap<u64, Site>,
    /// A large application's sites do not fit the processor's cache, so most objects are counted here.
    pairs: Box<[Pair; PAIRS]>,
    last_pair: u16,
    owners: Vec<[u64; 2]>,
}

impl Sites {
    pub fn new(longest_gap: u32, seed: u64) -> Self {
        let pairs = vec![Pair::default(); PAIRS].try_into().ok().expect("it has that length");
        let (random, owners) = (fastrand::Rng::with_seed(seed), vec![[0; 2]; PAIRS]);
        Self { longest_gap: longest_gap.into(), random, sites: FxHashMap::default(), pairs, last_pair: 0, owners }
    }

    /// Counts an allocation that is known not to be followed, and cannot panic. False if `count` has to take it.
    #[inline]
    pub fn try_pass(&mut self, key: u64) -> bool {
        let (pair, mark) = place_of(key);
        let last = std::mem::replace(&mut self.last_pair, pair as u16);
        self.pairs[usize::from(last) % PAIRS].next = pair as u16;
        let Pair { marks, left, .. } = &mut self.pairs[pair];
        let side = usize::from(marks[1] == mark);
        let may_pass = marks[side] == mark && left[side] > 0;
        left[side] -= u16::from(may_pass);
        may_pass
    }

    /// What the next allocation is likely to need.
    #[inline]
    pub fn likely_next(&self) -> &impl Sized {
        &self.pairs[usize::from(self.pairs[usize::from(self.last_pair) % PAIRS].next) % PAIRS]
    }

    /// Counts one allocation. If it is to be followed, returns how many it stands for.
    pub fn count(&mut self, key: u64) -> Option<u32> {
        let (pair, mark) = place_of(key);
        let side = self.side_of(key).unwrap_or_else(|| match self.pairs[pair].marks {
            [_, 0] => 1,
            [0, _] => 0,
            _ => self.random.usize(..2),
        });
        self.take_back(pair, side);
        if self.sites.len() > MOST_SITES {
            self.sites.clear();
            self.pairs.fill(Pair::default());
        }
        let site = self.sites.entry(key).or_default();
        site.passed += 1;
        let weight = (site.passed >= site.gap).then(|| std::mem::take(&mut site.passed));
        if let Some(weight) = weight {
            site.seen += u64::from(weight);
            // An uneven gap cannot fall into step with a loop.
            site.gap = self.random.u32(1..2 * site.mean_gap(self.longest_gap));
        }
        let allowance = u16::try_from(site.gap - site.passed - 1).unwrap_or(u16::MAX);
        site.passed += u32::from(allowance);
        (self.pairs[pair].marks[side], self.pairs[pair].left[side], self.owners[pair][side]) = (mark, allowance, key);
        weight
    }

    fn side_of(&self, key: u64) -> Option<usize> {
        let (pair, mark) = place_of(key);
        self.pairs[pair].marks.iter().rposition(|it| *it == mark)
    }

    fn take_back(&mut self, pair: usize, side: usize) {
        let left = std::mem::take(&mut self.pairs[pair].left[side]);
        if left > 0
            && let Some(site) = self.sites.get_mut(&self.owners[pair][side])
        {
            site.passed -= u32::from(left);
        }
    }

    pub fn judge(&mut self, key: u64, weight: f32, has_survived: bool) {
        if let Some(site) = self.sites.get_mut(&key) {
            site.judged += weight;
            site.survived += if has_survived { weight } else { 0.0 };
        }
    }

    /// The share of its objects that outlive a collection. Until one has met them, it is all.
    pub fn survival(&self, key: u64) -> f32 {
        self.sites.get(&key).filter(|site| site.judged > 0.0).map_or(1.0, |site| site.survived / site.judged)
    }

    pub fn note_size(&mut self, key: u64, size: f32) {
        self.side_of(key).into_iter().for_each(|side| self.take_back(place_of(key).0, side));
        if let Some(site) = self.sites.get_mut(&key) {
            site.size = size;
            site.gap = site.gap.min(2 * site.mean_gap(self.longest_gap));
        }
    }
}

fn place_of(key: u64) -> (usize, u16) {
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 48) as usize % PAIRS, (hash >> 32) as u16)
}

impl Site {
    fn mean_gap(&self, longest: u64) -> u32 {
        let staying_bytes = self.size * self.survived / self.judged.max(1.0);
        (self.seen / RAMP).min((BYTES_PER_SAMPLE / staying_bytes) as u64).clamp(1, longest) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the hook does.
    fn count(sites: &mut Sites, key: u64) -> Option<u32> {
        if sites.try_pass(key) { None } else { sites.count(key) }
    }

    #[test]
    fn weights_add_up_and_a_busy_site_is_sampled_thinly() {
        let mut sites = Sites::new(1000, 1);
        let weights: Vec<_> = (0..1_000_000).filter_map(|_| count(&mut sites, 7)).collect();
        assert!((998_000..=1_000_000).contains(&weights.iter().sum::<u32>()));
        assert!((900..1200).contains(&weights.len()), "{}", weights.len());
        assert_eq!([count(&mut sites, 8), count(&mut sites, 8)], [Some(1); 2]);
    }

    #[test]
    fn sites_that_crowd_a_pair_lose_no_object() {
        let keys: Vec<_> = (7..).filter(|key| place_of(*key).0 == place_of(7).0).take(3).collect();
        let (mut sites, mut counted) = (Sites::new(10, 1), [0; 3]);
        (0..3000).for_each(|turn| counted[turn % 3] += count(&mut sites, keys[turn % 3]).unwrap_or(0));
        assert!(counted.iter().all(|it| (980..=1000).contains(it)), "{counted:?}");
    }

    #[test]
    fn a_site_whose_large_objects_stay_is_followed_whole() {
        let mut sites = Sites::new(1000, 1);
        for _ in 0..500 {
            assert_eq!(count(&mut sites, 7), Some(1));
            sites.judge(7, 1.0, true);
            sites.note_size(7, 1e6);
        }
    }
}
