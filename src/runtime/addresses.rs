//! The serial numbers of followed objects, by address.

use rustc_hash::FxHashMap;

const FILTER_WORDS: usize = 1 << 16;
/// No object is smaller.
const BYTES_PER_BIT: u64 = 32;

pub struct Addresses {
    serials: FxHashMap<u64, u32>,
    /// A bit is set for each key, and for some that have gone. Nearly every freed object is unknown, and
    /// a sweep reads these bits in order, where it would miss the cache in the map each time.
    filter: Box<[u64; FILTER_WORDS]>,
}

impl Default for Addresses {
    fn default() -> Self {
        Self { serials: FxHashMap::default(), filter: vec![0; FILTER_WORDS].try_into().expect("it has that length") }
    }
}

impl Addresses {
    pub fn insert(&mut self, address: u64, serial: u32) {
        let (word, bit) = place_of(address);
        self.filter[word] |= bit;
        self.serials.insert(address, serial);
    }

    /// It cannot panic.
    #[inline]
    pub fn may_have(&self, address: u64) -> bool {
        let (word, bit) = place_of(address);
        self.filter[word] & bit != 0
    }

    pub fn remove(&mut self, address: u64) {
        if self.may_have(address) {
            self.serials.remove(&address);
        }
    }

    pub fn each(&self) -> impl Iterator<Item = (u64, u32)> {
        self.serials.iter().map(|(address, serial)| (*address, *serial))
    }

    /// `place` gives each object's address from now on, or `None` to let go of it.
    pub fn renew(&mut self, mut place: impl FnMut(u64, u32) -> Option<u64>) {
        self.filter.fill(0);
        let kept: Vec<_> = self.serials.drain().filter_map(|(at, serial)| Some((place(at, serial)?, serial))).collect();
        kept.into_iter().for_each(|(address, serial)| self.insert(address, serial));
    }
}

fn place_of(address: u64) -> (usize, u64) {
    let index = address / BYTES_PER_BIT;
    ((index / 64) as usize % FILTER_WORDS, 1 << (index % 64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_plain_map_would_though_addresses_share_bits_and_move() {
        let (mut addresses, mut plain, mut random) =
            (Addresses::default(), FxHashMap::default(), fastrand::Rng::with_seed(1));
        for serial in 0..3000 {
            let address = 40 * random.u64(..100) + random.u64(..3) * FILTER_WORDS as u64 * 64 * BYTES_PER_BIT;
            if serial % 100 == 0 {
                let place = |address: u64, serial: u32| (!serial.is_multiple_of(7)).then_some(address + 40);
                addresses.renew(place);
                plain = plain.into_iter().filter_map(|(at, serial)| Some((place(at, serial)?, serial))).collect();
            } else if random.bool() {
                addresses.insert(address, serial);
                plain.insert(address, serial);
            } else {
                addresses.remove(address);
                plain.remove(&address);
            }
            assert_eq!(addresses.each().collect::<FxHashMap<_, _>>(), plain);
        }
    }
}
