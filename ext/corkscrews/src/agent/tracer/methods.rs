//! Numbers methods, naming each once, at first sight.

use corkscrews_core::model::Frame;
use corkscrews_core::model::scope::Scope;
use corkscrews_core::runtime::shadow::Shadow;
use corkscrews_core::wire::event::Event;
use rustc_hash::FxHashMap;

use crate::os::SharedMapping;
use crate::vm::{CallEvent, GcFigures, Gvl, Pins, Safepoint};

/// The number of the profiler's own methods.
pub const OWN: u32 = u32::MAX;
const RECENT: usize = 2048;
/// One method can have any number of keys, as with `extend` on many objects. Past this many spare
/// ones all are forgotten, so that the collector can have those objects.
const MOST_SPARE_KEYS: usize = 5000;
/// No key is this, being even and unaligned.
const NO_KEY: u64 = 2;

pub struct Methods {
    recent: Box<[(u64, u32); RECENT]>,
    keys: FxHashMap<u64, u32>,
    numbers: FxHashMap<Frame, u32>,
    scope: Scope,
    pins: Pins,
    figures: GcFigures,
    /// How many there had been when the keys were last forgotten.
    major_collections: u64,
}

#[inline(always)]
fn slot(key: u64) -> usize {
    (key >> 3) as usize % RECENT
}

impl Methods {
    pub fn new(at: Safepoint, scope: Scope, figures: GcFigures) -> Self {
        let (keys, numbers, major_collections) = Default::default();
        Self {
            recent: Box::new([(NO_KEY, 0); RECENT]),
            keys,
            numbers,
            scope,
            pins: Pins::new(at),
            figures,
            major_collections,
        }
    }

    /// Never `OWN`.
    #[inline(always)]
    pub fn recent(&self, key: u64) -> Option<u32> {
        let (recent, number) = self.recent[slot(key)];
        (recent == key).then_some(number)
    }

    pub fn known(&mut self, key: u64) -> Option<u32> {
        self.recent(key).or_else(|| self.recall(key))
    }

    /// Also says whether it is the method that starts a Ractor.
    pub fn learn(&mut self, key: u64, event: CallEvent, shadow: &mut Shadow<SharedMapping>) -> (u32, bool) {
        // Code that comes and goes is pinned for two major collections at most.
        let majors = self.figures.major_collections(event.safepoint().gvl());
        let has_collected = std::mem::replace(&mut self.major_collections, majors) != majors;
        if has_collected || self.keys.len() > 2 * self.numbers.len() + MOST_SPARE_KEYS {
            self.keys.clear();
            self.recent.fill((NO_KEY, 0));
            self.pins.clear(event.safepoint().gvl());
        }
        let (frame, key_is_sound) = event.describe(&self.pins);
        let frame = self.scope.place(frame);
        let starts_ractor = frame.name == "Ractor.new";
        let number = if self.scope.is_own(&frame) { OWN } else { self.number_of(frame, shadow) };
        if key_is_sound {
            self.keys.insert(key, number);
        }
        (number, starts_ractor)
    }

    pub fn number_of(&mut self, frame: Frame, shadow: &mut Shadow<SharedMapping>) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry(frame).or_insert_with_key(|frame| {
            shadow.announce(&Event::Frame(frame.clone()));
            next
        })
    }

    pub fn release(self, gvl: Gvl) {
        self.pins.release(gvl);
    }

    fn recall(&mut self, key: u64) -> Option<u32> {
        let number = *self.keys.get(&key)?;
        if number != OWN {
            self.recent[slot(key)] = (key, number);
        }
        Some(number)
    }
}
