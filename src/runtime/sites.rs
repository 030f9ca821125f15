//! Chooses the allocations to follow. A rare site is followed closely, and so is one whose objects
//! are large, since a few huge strings or one growing array would slip through an even sample.

use rustc_hash::FxHashMap;

/// Past this many, all counts start afresh.
const MOST_SITES: usize = 1 << 18;
const ALLOWANCES: usize = 1 << 15;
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

#[derive(Clone, Copy, Default)]
struct Allowance {
    /// Part of its site's hash.
    mark: u16,
    /// How many more of its objects may pass. Its `passed` has those already.
    left: u16,
    /// The slot of the site that came after it last time.
    next: u16,
}

pub struct Sites {
    longest_gap: u64,
    random: fastrand::Rng,
    sites: FxHashMap<u64, Site>,
    /// A large application's sites do not fit the processor's cache, so most objects are counted here.
    allowances: Vec<Allowance>,
    last_slot: u16,
    owners: Vec<u64>,
}

impl Sites {
    pub fn new(longest_gap: u32, seed: u64) -> Self {
        let (random, allowances, owners) =
            (fastrand::Rng::with_seed(seed), vec![Allowance::default(); ALLOWANCES], vec![0; ALLOWANCES]);
        Self { longest_gap: longest_gap.into(), random, sites: FxHashMap::default(), allowances, last_slot: 0, owners }
    }

    /// Counts an allocation that is known not to be followed, and cannot panic. False if `count` has to take it.
    #[inline]
    pub fn try_pass(&mut self, key: u64) -> bool {
        let (slot, mark) = place_of(key);
        if let Some(last) = self.allowances.get_mut(usize::from(std::mem::replace(&mut self.last_slot, slot as u16))) {
            last.next = slot as u16;
        }
        self.allowances.get_mut(slot).filter(|it| it.mark == mark && it.left > 0).map(|it| it.left -= 1).is_some()
    }

    /// What the next allocation is likely to need.
    #[inline]
    pub fn likely_next(&self) -> Option<&impl Sized> {
        self.allowances.get(usize::from(self.allowances.get(usize::from(self.last_slot))?.next))
    }

    /// Counts one allocation. If it is to be followed, returns how many it stands for.
    pub fn count(&mut self, key: u64) -> Option<u32> {
        let (slot, mark) = place_of(key);
        self.take_back(slot);
        if self.sites.len() > MOST_SITES {
            self.sites.clear();
            self.allowances.fill(Allowance::default());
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
        (self.allowances[slot].mark, self.allowances[slot].left, self.owners[slot]) = (mark, allowance, key);
        weight
    }

    fn take_back(&mut self, slot: usize) {
        let left = std::mem::take(&mut self.allowances[slot].left);
        if left > 0
            && let Some(site) = self.sites.get_mut(&self.owners[slot])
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
        self.take_back(place_of(key).0);
        if let Some(site) = self.sites.get_mut(&key) {
            site.size = size;
            site.gap = site.gap.min(2 * site.mean_gap(self.longest_gap));
        }
    }
}

fn place_of(key: u64) -> (usize, u16) {
    let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((hash >> 48) as usize % ALLOWANCES, (hash >> 32) as u16)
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
    fn sites_that_share_an_allowance_lose_no_object() {
        let other = (8..).find(|key| place_of(*key).0 == place_of(7).0).unwrap();
        let mut sites = Sites::new(10, 1);
        let counted: u32 = (0..1000).filter_map(|_| (count(&mut sites, other), count(&mut sites, 7)).1).sum();
        assert!((980..=1000).contains(&counted), "{counted}");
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
