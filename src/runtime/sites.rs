//! Chooses the allocations to follow. A rare site is followed closely, and so is one whose objects
//! are large, since a few huge strings or one growing array would slip through an even sample.

use rustc_hash::FxHashMap;

/// Past this many, all counts start afresh.
const MOST_SITES: usize = 1 << 18;
const BUCKETS: usize = 1 << 14;
const WAYS: usize = 3;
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
    /// The last two that were needed after this one.
    next: [u16; 2],
}

/// What each object needs comes first, and so lies together.
#[repr(C)]
pub struct Sites {
    /// A large application's sites do not fit the processor's cache, so most objects are counted here.
    buckets: Box<[Bucket; BUCKETS]>,
    last_bucket: u16,
    longest_gap: u64,
    random: fastrand::Rng,
    sites: FxHashMap<u64, Site>,
    owners: Vec<[u64; WAYS]>,
}

impl Sites {
    pub fn new(longest_gap: u32, seed: u64) -> Self {
        let buckets = vec![Bucket::default(); BUCKETS].try_into().ok().expect("it has that length");
        let (random, owners) = (fastrand::Rng::with_seed(seed), vec![[0; WAYS]; BUCKETS]);
        Self { longest_gap: longest_gap.into(), random, sites: FxHashMap::default(), buckets, last_bucket: 0, owners }
    }

    /// Counts an allocation that is known not to be followed, and cannot panic. False if `count` has to take it.
    /// `prefetch` gets what the next allocation is likely to need.
    #[inline(always)]
    pub fn try_pass(&mut self, key: u64, prefetch: impl Fn(*const ())) -> bool {
        let (bucket, mark) = place_of(key);
        let last = std::mem::replace(&mut self.last_bucket, bucket as u16);
        let next = &mut self.buckets[usize::from(last) % BUCKETS].next;
        *next = [bucket as u16, next[usize::from(usize::from(next[0]) == bucket)]];
        for next in self.buckets[bucket].next {
            prefetch((&raw const self.buckets[usize::from(next) % BUCKETS]).cast());
        }
        let Bucket { marks, left, .. } = &mut self.buckets[bucket];
        let way = usize::from(marks[1] == mark).max(2 * usize::from(marks[2] == mark));
        let may_pass = marks[way] == mark && left[way] > 0;
        left[way] -= u16::from(may_pass);
        may_pass
    }

    /// Counts one allocation. If it is to be followed, returns how many it stands for.
    pub fn count(&mut self, key: u64) -> Option<u32> {
        let (bucket, mark) = place_of(key);
        let way = self.way_of(bucket, mark).or(self.way_of(bucket, 0)).unwrap_or_else(|| self.random.usize(..WAYS));
        self.take_back(bucket, way);
        if self.sites.len() > MOST_SITES {
            self.sites.clear();
            self.buckets.fill(Bucket::default());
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
        let Bucket { marks, left, .. } = &mut self.buckets[bucket];
        (marks[way], left[way], self.owners[bucket][way]) = (mark, allowance, key);
        weight
    }

    fn way_of(&self, bucket: usize, mark: u16) -> Option<usize> {
        self.buckets[bucket].marks.iter().position(|it| *it == mark)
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
        let (bucket, mark) = place_of(key);
        self.way_of(bucket, mark).into_iter().for_each(|way| self.take_back(bucket, way));
        if let Some(site) = self.sites.get_mut(&key) {
            site.size = size;
            site.gap = site.gap.min(2 * site.mean_gap(self.longest_gap));
        }
    }
}

fn place_of(key: u64) -> (usize, u16) {
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 48) as usize % BUCKETS, (hash >> 32) as u16 | 1)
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
        if sites.try_pass(key, |_| ()) { None } else { sites.count(key) }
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
        let keys: Vec<_> = (7..).filter(|key| place_of(*key).0 == place_of(7).0).take(4).collect();
        let (mut sites, mut counted) = (Sites::new(10, 1), [0; 4]);
        (0..4000).for_each(|turn| counted[turn % 4] += count(&mut sites, keys[turn % 4]).unwrap_or(0));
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
