//! The addresses and serial numbers of followed objects, by generation.

use rustc_hash::FxHashMap;

/// What a marking leaves of an object.
#[derive(Clone, Copy)]
pub enum Fate {
    Dead,
    Young,
    /// Only a major collection can free it.
    Old,
}

#[derive(Default)]
pub struct Addresses {
    young: Vec<(u64, u32)>,
    old: Vec<(u64, u32)>,
}

impl Addresses {
    pub fn insert(&mut self, address: u64, serial: u32) {
        self.young.push((address, serial));
    }

    pub fn each(&self) -> impl Iterator<Item = (u64, u32)> {
        self.old.iter().chain(&self.young).copied()
    }

    /// The next `sift` then asks about all of them.
    pub fn forget_ages(&mut self) {
        self.young.append(&mut self.old);
    }

    /// After deaths that `sift` was not told of: of those with one address, only the last can be alive.
    /// It forgets ages too.
    pub fn drop_replaced(&mut self) {
        self.old.append(&mut self.young);
        self.young = self.old.drain(..).collect::<FxHashMap<_, _>>().into_iter().collect();
    }

    /// Asks about the young, and lets go of the dead.
    pub fn sift(&mut self, mut fate: impl FnMut(u64) -> Fate) {
        self.young.retain(|object| {
            let fate = fate(object.0);
            self.old.extend(matches!(fate, Fate::Old).then_some(*object));
            matches!(fate, Fate::Young)
        });
    }

    /// `place` gives each object's address from now on, or `None` to let go of it.
    pub fn renew(&mut self, mut place: impl FnMut(u64, u32) -> Option<u64>) {
        for objects in [&mut self.young, &mut self.old] {
            objects.retain_mut(|(address, serial)| place(*address, *serial).map(|new| *address = new).is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        /// Each step makes an object or not, and then a collection gives the young, or all, the fates that its bits choose.
        #[test]
        fn it_holds_just_the_objects_that_no_sift_found_dead(steps in any::<Vec<(bool, bool, u64)>>()) {
            let (mut addresses, mut expected) = (Addresses::default(), std::collections::BTreeMap::new());
            for (serial, (makes, is_major, bits)) in (0..).zip(steps) {
                if makes {
                    addresses.insert(serial.into(), serial);
                    expected.insert(u64::from(serial), Fate::Young);
                }
                let fate = |address| [Fate::Dead, Fate::Young, Fate::Young, Fate::Old][(bits >> (address % 62) & 3) as usize];
                is_major.then(|| addresses.forget_ages());
                addresses.sift(fate);
                expected.iter_mut().filter(|it| is_major || matches!(it.1, Fate::Young)).for_each(|it| *it.1 = fate(*it.0));
                expected.retain(|_, fate| !matches!(fate, Fate::Dead));
                let mut held: Vec<_> = addresses.each().map(|it| it.0).collect();
                held.sort_unstable();
                prop_assert!(held.iter().eq(expected.keys()));
            }
        }
    }

    #[test]
    fn the_old_move_with_the_rest_and_are_asked_about_only_once_ages_are_forgotten() {
        let mut addresses = Addresses::default();
        (0..4).for_each(|serial| addresses.insert(40 * u64::from(serial), serial));
        addresses.sift(|address| [Fate::Dead, Fate::Young, Fate::Old, Fate::Old][address as usize / 40]);
        addresses.renew(|address, serial| (serial != 3).then_some(address + 400));
        assert_eq!(addresses.each().collect::<Vec<_>>(), [(480, 2), (440, 1)]);
        addresses.sift(|_| Fate::Dead);
        assert_eq!(addresses.each().collect::<Vec<_>>(), [(480, 2)]);
        addresses.forget_ages();
        addresses.sift(|_| Fate::Dead);
        assert_eq!(addresses.each().count(), 0);
    }

    #[test]
    fn the_newest_object_at_an_address_replaces_the_others() {
        let mut addresses = Addresses::default();
        addresses.insert(40, 1);
        addresses.sift(|_| Fate::Old);
        (2..4).for_each(|serial| addresses.insert(40, serial));
        addresses.drop_replaced();
        assert_eq!(addresses.each().collect::<Vec<_>>(), [(40, 3)]);
    }
}
