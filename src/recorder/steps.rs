//! What each raw frame stands for. The VM is asked only about those that are new, in a batch.

use rustc_hash::FxHashMap;

use super::frames::{Code, RawFrame};
use crate::model::Frame;

/// Past this many it starts afresh, which bounds its memory and what it keeps from the collector.
const MOST_STEPS: usize = 200_000;
/// Every collection brings more steps that soon mean nothing. Past this many, their places are used again.
const MOST_PASSING: usize = 1000;

/// What only the VM knows. Its caller holds the GVL.
pub trait StackSource {
    /// The lasting form of a code that was read after so many markings, or `None` if it cannot be
    /// trusted. That must stay alive, and in its place, until the recorder has forgotten or released it.
    fn vet(&mut self, code: Code, markings: u64) -> Option<Code>;
    /// For a code that `vet` has returned.
    fn line(&self, code: Code, counter: u64) -> u32;
}

/// What can often be told without the GVL, which spares the program a question.
pub trait Glance {
    /// A call that matches a pattern keeps its method behind an object of its own, which `word` may be.
    fn method_within(&self, word: u64, markings: u64) -> Option<u64>;
    /// For a code that `StackSource::vet` has returned.
    fn line(&self, code: Code, counter: u64) -> Option<u32>;
}

#[derive(Clone, Copy)]
pub enum Step {
    Unvetted(RawFrame, u64),
    Untrusted,
    /// Its code's place, and its line.
    Vetted(u32, u32),
}

pub enum Name {
    Unknown,
    /// As the VM has it.
    Described(Frame),
    /// Its place among the frames of the tree.
    Interned(u32),
}

#[derive(Default)]
pub struct Steps {
    pub steps: Vec<Step>,
    pub codes: Vec<(Code, Name)>,
    /// Those whose code is pinned.
    pinned: FxHashMap<RawFrame, u32>,
    /// The others, which mean something only until the next marking.
    passing: FxHashMap<(RawFrame, u64), u32>,
    code_places: FxHashMap<Code, u32>,
    /// For each code, those that it has in `pinned`.
    counters: Vec<Vec<u64>>,
    unvetted: Vec<u32>,
    free: Vec<u32>,
    described: usize,
}

impl Steps {
    #[inline]
    pub fn place_of(&mut self, raw: RawFrame, markings: u64, glance: Option<&dyn Glance>) -> u32 {
        self.known(raw, markings).unwrap_or_else(|| self.learn(raw, markings, glance))
    }

    #[inline]
    fn known(&self, raw: RawFrame, markings: u64) -> Option<u32> {
        self.pinned.get(&raw).or_else(|| self.passing.get(&(raw, markings))).copied()
    }

    fn learn(&mut self, mut raw: RawFrame, markings: u64, glance: Option<&dyn Glance>) -> u32 {
        let unwrapper = glance.filter(|_| !self.code_places.contains_key(&raw.code));
        raw.code.method =
            unwrapper.and_then(|it| it.method_within(raw.code.method, markings)).unwrap_or(raw.code.method);
        if let Some(place) = self.known(raw, markings) {
            return place;
        }
        let place = self.free.pop().unwrap_or_else(|| {
            self.steps.push(Step::Untrusted);
            self.steps.len() as u32 - 1
        });
        let with_line = |&index: &u32| Some((index, glance?.line(raw.code, raw.counter)?));
        if let Some((index, line)) = self.code_places.get(&raw.code).and_then(with_line) {
            self.steps[place as usize] = Step::Vetted(index, line);
            self.add_pinned(raw, index, place);
        } else {
            self.steps[place as usize] = Step::Unvetted(raw, markings);
            self.unvetted.push(place);
            self.passing.insert((raw, markings), place);
        }
        place
    }

    /// No record may be waiting with a place from `place_of`.
    pub fn drop_passing(&mut self) {
        if self.passing.len() > MOST_PASSING {
            self.free.extend(self.passing.drain().map(|(_, place)| place));
        }
    }

    pub fn has_questions(&self) -> bool {
        !self.unvetted.is_empty() || self.described < self.codes.len()
    }

    pub fn vet(&mut self, source: &mut impl StackSource) {
        for next in 0..self.unvetted.len() {
            let place = self.unvetted[next] as usize;
            let Step::Unvetted(raw, markings) = self.steps[place] else { continue };
            let is_known = raw == RawFrame::CUT || self.code_places.contains_key(&raw.code);
            let Some(code) = (if is_known { Some(raw.code) } else { source.vet(raw.code, markings) }) else {
                self.steps[place] = Step::Untrusted;
                continue;
            };
            let index = self.add_code(code, Name::Unknown);
            let line = if raw == RawFrame::CUT { 0 } else { source.line(code, raw.counter) };
            self.steps[place] = Step::Vetted(index, line);
            if code == raw.code {
                self.passing.remove(&(raw, markings));
                self.add_pinned(raw, index, place as u32);
            }
        }
        self.unvetted.clear();
    }

    pub fn describe(&mut self, mut describe: impl FnMut(Code) -> Frame) {
        let first = std::mem::replace(&mut self.described, self.codes.len());
        for (code, name) in &mut self.codes[first..] {
            let is_cut = *code == RawFrame::CUT.code;
            *name = Name::Described(if is_cut { Frame::synthetic(crate::model::CUT_FRAME) } else { describe(*code) });
        }
    }

    /// With only the codes that `is_kept`. No record may be waiting with a place from `place_of`.
    pub fn retain(&mut self, mut is_kept: impl FnMut(Code, &Name) -> bool) {
        let Self { steps, codes, pinned, .. } = std::mem::take(self);
        self.code_places.reserve(codes.len());
        self.pinned.reserve(pinned.len());
        let renumber = |(code, name): (Code, Name)| is_kept(code, &name).then(|| self.add_code(code, name));
        let places: Vec<_> = codes.into_iter().map(renumber).collect();
        self.described = self.codes.len();
        for (raw, place) in pinned {
            if let Step::Vetted(code, line) = steps[place as usize]
                && let Some(code) = places[code as usize]
            {
                self.add_pinned(raw, code, self.steps.len() as u32);
                self.steps.push(Step::Vetted(code, line));
            }
        }
    }

    /// Its address means nothing from now on, though records that are waiting keep its name. False, with
    /// nothing done, while it has no name.
    pub fn release(&mut self, code: Code) -> bool {
        let Some(index) = self.code_places.get(&code).map(|it| *it as usize) else { return true };
        if index >= self.described {
            return false;
        }
        self.code_places.remove(&code);
        // It names no object, so `retain` cannot take it for another code at that address.
        self.codes[index].0 = Code::default();
        for counter in std::mem::take(&mut self.counters[index]) {
            self.pinned.remove(&RawFrame { code, counter });
        }
        true
    }

    fn add_pinned(&mut self, raw: RawFrame, index: u32, place: u32) {
        self.pinned.insert(raw, place);
        self.counters[index as usize].push(raw.counter);
    }

    /// Returns its place.
    fn add_code(&mut self, code: Code, name: Name) -> u32 {
        *self.code_places.entry(code).or_insert_with(|| {
            self.codes.push((code, name));
            self.counters.push(Vec::new());
            self.codes.len() as u32 - 1
        })
    }

    pub fn is_full(&self) -> bool {
        self.steps.len().max(self.codes.len()) >= MOST_STEPS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every code's lasting form is another, as when a frame's method is behind an object of that one call.
    struct Indirect;

    impl StackSource for Indirect {
        fn vet(&mut self, code: Code, _: u64) -> Option<Code> {
            Some(Code { method: 8, ..code })
        }

        fn line(&self, _: Code, counter: u64) -> u32 {
            counter as u32
        }
    }

    #[test]
    fn steps_that_pass_with_each_collection_do_not_pile_up() {
        let mut steps = Steps::default();
        for markings in 0..10 * MOST_PASSING as u64 {
            let raw = RawFrame { code: Code { body: 16, method: 24 }, counter: markings };
            let place = steps.place_of(raw, markings, None);
            steps.vet(&mut Indirect);
            assert!(matches!(steps.steps[place as usize], Step::Vetted(0, line) if u64::from(line) == markings));
            steps.drop_passing();
        }
        assert_eq!(steps.steps.len(), MOST_PASSING + 1);
    }

    impl Glance for Indirect {
        fn method_within(&self, _: u64, _: u64) -> Option<u64> {
            Some(8)
        }

        fn line(&self, _: Code, counter: u64) -> Option<u32> {
            Some(counter as u32)
        }
    }

    #[test]
    fn with_a_glance_only_a_new_code_is_a_question() {
        let mut steps = Steps::default();
        let raw = |body, method, counter| RawFrame { code: Code { body, method }, counter };
        let first = steps.place_of(raw(16, 24, 1), 0, Some(&Indirect));
        steps.vet(&mut Indirect);
        steps.describe(|_| Frame::default());
        let [again, further] = [1, 2].map(|counter| steps.place_of(raw(16, 32, counter), 1, Some(&Indirect)));
        assert!(again == first && matches!(steps.steps[further as usize], Step::Vetted(0, 2)));
        assert!(!steps.has_questions());
        steps.place_of(raw(40, 32, 1), 1, Some(&Indirect));
        assert!(steps.has_questions());
    }
}
