//! The books of the followed objects: what each stands for, and what a census has to report.

use rustc_hash::FxHashMap;

use super::sites::Sites;
use crate::model::heap::Size;

/// Past this many live ones, the lightest are thinned out, and the rest stand for them.
pub const MOST_FOLLOWED: usize = 200_000;
/// An object that has met no collection yet goes unreported if it is less likely than this to stay.
const LEAST_SURVIVAL: f32 = 0.05;

pub struct Followed {
    pub site: u64,
    weight: f32,
    /// How many collections had begun before it.
    born: u64,
    is_judged: bool,
    /// Its number among the process's announced allocations, and what was last reported of it.
    pub announced: Option<(u32, Size)>,
}

#[derive(Clone, Copy)]
pub struct Measured {
    pub serial: u32,
    pub bytes: u64,
    pub filled: u64,
}

pub struct Retention {
    followed: FxHashMap<u32, Followed>,
    /// Those since the books were settled, up to `last_serial`. Most die young, and never enter the map.
    recent: Vec<Followed>,
    last_serial: u32,
    announced: u32,
    random: fastrand::Rng,
}

impl Retention {
    pub fn new(seed: u64) -> Self {
        let (followed, recent) = Default::default();
        Self { followed, recent, last_serial: 0, announced: 0, random: fastrand::Rng::with_seed(seed) }
    }

    /// Returns the object's serial number.
    pub fn follow(&mut self, site: u64, weight: u32, collections: u64) -> u32 {
        self.recent.push(Followed {
            site,
            weight: weight as f32,
            born: collections,
            is_judged: false,
            announced: None,
        });
        self.last_serial = self.last_serial.wrapping_add(1);
        self.last_serial
    }

    pub fn get(&self, serial: u32) -> Option<&Followed> {
        let recent = self.recent.iter().nth_back(self.last_serial.wrapping_sub(serial) as usize);
        recent.or_else(|| self.followed.get(&serial))
    }

    /// As of the last settling.
    pub fn each(&self) -> impl Iterator<Item = (u32, &Followed)> {
        self.followed.iter().map(|(serial, it)| (*serial, it))
    }

    /// Settles the books with the objects that are `alive` once `collections` have marked, and returns
    /// the serial number and new size of each living one that changed, and the numbers of the dead.
    pub fn settle(&mut self, alive: &[Measured], collections: u64, sites: &mut Sites) -> (Vec<(u32, Size)>, Vec<u32>) {
        let mut alive: FxHashMap<_, _> = alive.iter().map(|it| (it.serial, *it)).collect();
        for (newer, it) in (0..).zip(self.recent.drain(..).rev()) {
            let serial = self.last_serial.wrapping_sub(newer);
            if alive.contains_key(&serial) {
                self.followed.insert(serial, it);
            } else if it.born < collections {
                sites.judge(it.site, it.weight, false);
            }
        }
        let mut staying = FxHashMap::<u64, (f32, f32)>::default();
        for (serial, it) in &mut self.followed {
            let measured = alive.get(serial);
            if it.born < collections && !std::mem::replace(&mut it.is_judged, true) {
                sites.judge(it.site, it.weight, measured.is_some());
            }
            if let Some(measured) = measured.filter(|_| it.is_judged) {
                let (bytes, objects) = staying.entry(it.site).or_default();
                (*bytes, *objects) = (*bytes + it.weight * measured.bytes as f32, *objects + it.weight);
            }
        }
        staying.into_iter().for_each(|(site, (bytes, objects))| sites.note_size(site, bytes / objects));
        self.thin(&mut alive);
        let (mut changed, mut dead) = (Vec::new(), Vec::new());
        self.followed.retain(|serial, it| {
            let Some(measured) = alive.get(serial) else {
                dead.extend(it.announced.map(|(number, _)| number));
                return false;
            };
            let survival = if it.is_judged { 1.0 } else { sites.survival(it.site) };
            let weight = if survival < LEAST_SURVIVAL { 0.0 } else { f64::from(it.weight * survival) };
            let [bytes, filled] = [measured.bytes, measured.filled].map(|bytes| (weight * bytes as f64) as u64);
            let size = Size { objects: weight.round() as u32, bytes, filled };
            changed.extend((size != it.announced.unwrap_or_default().1).then_some((*serial, size)));
            true
        });
        (changed, dead)
    }

    /// Notes the size as reported, and returns the object's number. `announce` comes first for a new one.
    pub fn report(&mut self, serial: u32, size: Size, announce: impl FnOnce() -> bool) -> Option<u32> {
        let it = self.followed.get_mut(&serial)?;
        let number = match it.announced {
            Some((number, _)) => number,
            None => announce().then(|| {
                self.announced += 1;
                self.announced - 1
            })?,
        };
        it.announced = Some((number, size));
        Some(number)
    }

    /// One that is lighter than the threshold stays by chance, and then weighs that much.
    fn thin(&mut self, alive: &mut FxHashMap<u32, Measured>) {
        let (mut threshold, is_full) = (256.0, alive.len() > MOST_FOLLOWED);
        while is_full && alive.len() > MOST_FOLLOWED * 3 / 4 {
            alive.retain(|serial, measured| {
                let Some(it) = self.followed.get_mut(serial) else { return false };
                let chance = (it.weight * measured.bytes.max(1) as f32 / threshold).min(1.0);
                it.weight /= chance;
                self.random.f32() < chance
            });
            threshold *= 2.0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(serial: u32) -> Measured {
        Measured { serial, bytes: 40, filled: 40 }
    }

    #[test]
    fn young_objects_count_as_far_as_their_site_tends_to_survive() {
        let (mut books, mut sites) = (Retention::new(1), Sites::new(1, 1));
        let mut follow = |site, born| books.follow(site, sites.count(site).unwrap() * 100, born);
        let [_garbage, kept, _half_garbage, half_kept] = [1, 2, 3, 3].map(|site| follow(site, 0));
        let young = [1, 2, 3].map(|site| follow(site, 1));
        let alive: Vec<_> = [kept, half_kept].into_iter().chain(young).map(measured).collect();
        let mut objects: Vec<_> = books.settle(&alive, 1, &mut sites).0.iter().map(|it| (it.0, it.1.objects)).collect();
        objects.sort_unstable();
        assert_eq!(objects, [(kept, 100), (half_kept, 100), (young[1], 100), (young[2], 50)]);
    }

    #[test]
    fn thinning_bounds_the_books_and_keeps_the_total() {
        let (mut books, mut sites) = (Retention::new(1), Sites::new(1, 1));
        let alive: Vec<_> = (0..300_000).map(|_| measured(books.follow(1, 1, 0))).collect();
        let bytes: u64 = books.settle(&alive, 1, &mut sites).0.iter().map(|it| it.1.bytes).sum();
        assert!(books.each().count() <= MOST_FOLLOWED);
        assert!(bytes.abs_diff(300_000 * 40) < 300_000, "{bytes}");
    }
}
