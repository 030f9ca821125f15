//! Chooses the allocations to follow. A rare site is followed closely, and so is one whose objects
//! are large, since a few huge strings or one growing array would slip through an even sample.

use rustc_hash::FxHashMap;

/// Past this many, all counts start afresh.
const MOST_SITES: usize = 1 << 18;
const FEWEST_BUCKETS: usize = 1 << 8;
const WAYS: usize = 4;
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

/// The allowances of a few sites.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Bucket {
    /// Part of each site's hash, or 0.
    marks: [u16; WAYS],
    /// How many more of its objects may pass. Its `passed` has those already.
    left: [u16; WAYS],
}

/// What each object needs comes first, and so lies together.
#[repr(C)]
pub struct Sites {
    /// A large application's sites do not fit the processor's cache, so most objects are counted here. It is at
    /// most half full, and no larger than that takes.
    buckets: Vec<Bucket>,
    longest_gap: u64,
    random: fastrand::Rng,
    sites: FxHashMap<u64, Site>,
    owners: Vec<[u64; WAYS]>,
}

impl Sites {
    pub fn new(longest_gap: u32, seed: u64) -> Self {
        let (buckets, owners) = (vec![Bucket::default(); FEWEST_BUCKETS], vec![[0; WAYS]; FEWEST_BUCKETS]);
        let random = fastrand::Rng::with_seed(seed);
        Self { longest_gap: longest_gap.into(), random, sites: FxHashMap::default(), buckets, owners }
    }

    /// Counts an allocation that is known not to be followed, and cannot panic. False if `count` has to take it.
    #[inline(always)]
    pub fn try_pass(&mut self, key: u64) -> bool {
        let (bucket, mark) = self.place_of(key);
        let left = self.buckets.get_mut(bucket).and_then(|it| it.way_of(mark).and_then(|way| it.left.get_mut(way)));
        left.filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }

    /// Counts one allocation. If it is to be followed, returns how many it stands for.
    pub fn count(&mut self, key: u64) -> Option<u32> {
        if self.sites.len() > self.buckets.len() * WAYS / 2 {
            self.make_room();
        }
        let (bucket, mark) = self.place_of(key);
        let way = [mark, 0].into_iter().find_map(|it| self.buckets[bucket].way_of(it));
        let way = way.unwrap_or_else(|| self.random.usize(..WAYS));
        self.take_back(bucket, way);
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
        let Bucket { marks, left } = &mut self.buckets[bucket];
        (marks[way], left[way], self.owners[bucket][way]) = (mark, allowance, key);
        weight
    }

    #[inline(always)]
    fn place_of(&self, key: u64) -> (usize, u16) {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((hash >> 47) as usize & self.buckets.len().wrapping_sub(1), (hash >> 31) as u16 | 1)
    }

    fn make_room(&mut self) {
        let count = self.buckets.len();
        (0..count * WAYS).for_each(|place| self.take_back(place / WAYS, place % WAYS));
        let is_full = self.sites.len() > MOST_SITES;
        if is_full {
            self.sites.clear();
        }
        let count = if is_full { FEWEST_BUCKETS } else { 2 * count };
        (self.buckets, self.owners) = (vec![Bucket::default(); count], vec![[0; WAYS]; count]);
    }

    fn take_back(&mut self, bucket: usize, way: usize) {
        let left = std::mem::take(&mut self.buckets[bucket].left[way]);
        if left > 0
            && let Some(site) = self.sites.get_mut(&self.owners[bucket][way])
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
        let (bucket, mark) = self.place_of(key);
        self.buckets[bucket].way_of(mark).into_iter().for_each(|way| self.take_back(bucket, way));
        if let Some(site) = self.sites.get_mut(&key) {
            site.size = size;
            site.gap = site.gap.min(2 * site.mean_gap(self.longest_gap));
        }
    }
}

impl Bucket {
    /// All ways are compared in one word, since the processor could not guess where a loop over them ends.
    #[inline(always)]
    fn way_of(self, mark: u16) -> Option<usize> {
        const ONES: u64 = 0x0001_0001_0001_0001;
        let marks = self.marks.iter().rfold(0, |all, it| all << 16 | u64::from(*it));
        let differences = marks ^ (ONES * u64::from(mark));
        let equal = differences.wrapping_sub(ONES) & !differences & ONES << 15;
        (equal != 0).then(|| equal.trailing_zeros() as usize / 16)
    }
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
    fn sites_that_crowd_a_bucket_lose_no_object() {
        let (mut sites, mut counted) = (Sites::new(10, 1), [0; WAYS + 1]);
        let keys: Vec<_> = (7..).filter(|key| sites.place_of(*key).0 == sites.place_of(7).0).take(WAYS + 1).collect();
        for _ in 0..1000 {
            counted.iter_mut().zip(&keys).for_each(|(sum, key)| *sum += count(&mut sites, *key).unwrap_or(0));
        }
        assert!(counted.iter().all(|it| (980..=1000).contains(it)), "{counted:?}");
    }

    #[test]
    fn a_growing_table_loses_no_object_and_follows_the_first_of_each_site() {
        let (mut sites, mut counted) = (Sites::new(100, 1), 0);
        for key in 1..=20_000 {
            assert_eq!(count(&mut sites, key), Some(1));
            counted += count(&mut sites, 0).unwrap_or(0);
        }
        assert_eq!(sites.buckets.len(), 16_384);
        let (bucket, mark) = sites.place_of(0);
        sites.take_back(bucket, sites.buckets[bucket].way_of(mark).unwrap());
        assert_eq!(counted + sites.sites[&0].passed, 20_000);
    }

    #[test]
    fn past_the_most_sites_it_starts_afresh() {
        let mut sites = Sites::new(100, 1);
        (0..MOST_SITES as u64 + 10).for_each(|key| _ = sites.count(key));
        assert_eq!((sites.sites.len(), sites.buckets.len()), (9, FEWEST_BUCKETS));
    }

    #[test]
    fn a_bucket_finds_the_first_way_with_a_mark() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut mark = || [0, 1, 2, 3, 0x7fff, 0x8000, 0x8001, 0xffff][random.usize(..8)];
        for _ in 0..5000 {
            let (bucket, wanted) = (Bucket { marks: [(); WAYS].map(|()| mark()), ..Bucket::default() }, mark());
            assert_eq!(bucket.way_of(wanted), bucket.marks.iter().position(|it| *it == wanted));
        }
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
