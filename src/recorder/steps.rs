//! What each raw frame stands for. The VM is asked only about those that are new, in a batch.
//!
//! That happens on a thread of the program's, so nothing here has a block of memory to itself. Small ones that stayed
//! among the program's would keep its free blocks from joining, which slows its `malloc`.

use rustc_hash::FxHashMap;

use super::frames::{Code, RawFrame};
use crate::model::{CUT_FRAME, Frame};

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

#[derive(Clone, Copy)]
pub enum Name {
    Unknown,
    /// As the VM has it. Its name and then its file lie between these places in the texts.
    Described {
        bounds: [usize; 3],
        line: u32,
    },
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
    /// Of those in `pinned`, each with the place here of the one before it in its code.
    counters: Vec<(u64, Option<u32>)>,
    /// For each code, the place of its last.
    last_counters: Vec<Option<u32>>,
    texts: String,
    /// Each description is written here first.
    draft: Frame,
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

    /// No record may be waiting with a place from `place_of`, so every description has been interned.
    pub fn drop_passing(&mut self) {
        self.texts.clear();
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

    pub fn describe(&mut self, mut describe: impl FnMut(Code, &mut Frame)) {
        let (first, draft) = (std::mem::replace(&mut self.described, self.codes.len()), &mut self.draft);
        for (code, name) in &mut self.codes[first..] {
            if *code == RawFrame::CUT.code {
                draft.name.push_str(CUT_FRAME)
            } else {
                describe(*code, draft)
            }
            let start = self.texts.len();
            let [middle, end] = [&mut draft.name, &mut draft.file].map(|text| {
                self.texts.push_str(text.drain(..).as_str());
                self.texts.len()
            });
            *name = Name::Described { bounds: [start, middle, end], line: std::mem::take(&mut draft.line) };
        }
    }

    /// The place in the tree of a step's frame, and its line. `intern` gets each code's frame once.
    #[inline]
    pub fn entry(&mut self, step: u32, intern: impl FnOnce(Frame) -> u32) -> Option<(u32, u32)> {
        let Step::Vetted(code, line) = self.steps[step as usize] else { return None };
        let name = &mut self.codes[code as usize].1;
        if let Name::Described { bounds: [start, middle, end], line } = *name {
            let [text, file] = [start..middle, middle..end].map(|range| self.texts[range].to_owned());
            *name = Name::Interned(intern(Frame { name: text, file, line, in_scope: false }));
        }
        if let Name::Interned(place) = *name { Some((place, line)) } else { None }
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
        while let Some((counter, before)) = self.last_counters[index].map(|last| self.counters[last as usize]) {
            self.pinned.remove(&RawFrame { code, counter });
            self.last_counters[index] = before;
        }
        true
    }

    fn add_pinned(&mut self, raw: RawFrame, index: u32, place: u32) {
        self.pinned.insert(raw, place);
        let before = self.last_counters[index as usize].replace(self.counters.len() as u32);
        self.counters.push((raw.counter, before));
    }

    /// Returns its place.
    fn add_code(&mut self, code: Code, name: Name) -> u32 {
        *self.code_places.entry(code).or_insert_with(|| {
            self.codes.push((code, name));
            self.last_counters.push(None);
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

    struct Direct;

    impl StackSource for Direct {
        fn vet(&mut self, code: Code, _: u64) -> Option<Code> {
            Some(code)
        }

        fn line(&self, _: Code, counter: u64) -> u32 {
            counter as u32
        }
    }

    #[test]
    fn descriptions_of_several_batches_stay_apart_until_each_is_interned_once() {
        let frames = [("Café#pour", "/é.rb", 7), ("Integer#times", "", 0), ("", "/b.rb", 2)]
            .map(|(name, file, line)| Frame { name: name.into(), file: file.into(), line, in_scope: false });
        let mut steps = Steps::default();
        let places = [0, 1, 2].map(|index: usize| {
            let place = steps.place_of(RawFrame { code: Code { body: 16 << index, method: 8 }, counter: 5 }, 0, None);
            steps.vet(&mut Direct);
            steps.describe(|_, blank| assert_eq!(std::mem::replace(blank, frames[index].clone()), Frame::default()));
            place
        });
        let mut interned = Vec::new();
        let entries = [2, 0, 1, 0].map(|index| {
            steps.entry(places[index], |frame| {
                interned.push(frame);
                index as u32
            })
        });
        assert_eq!(entries, [2, 0, 1, 0].map(|place| Some((place, 5))));
        assert_eq!(interned, [2, 0, 1].map(|index| frames[index].clone()));
    }

    #[test]
    fn a_released_code_is_a_question_again_at_each_of_its_lines() {
        let mut steps = Steps::default();
        let raw = |body, counter| RawFrame { code: Code { body, method: 8 }, counter };
        let frames = [raw(16, 1), raw(32, 1), raw(16, 2), raw(32, 2), raw(16, 3)];
        let before = frames.map(|frame| steps.place_of(frame, 0, None));
        steps.vet(&mut Direct);
        steps.describe(|_, _| ());
        assert!(steps.release(frames[0].code));
        let is_kept = [0, 1, 2, 3, 4].map(|index| steps.place_of(frames[index], 1, None) == before[index]);
        assert_eq!(is_kept, [false, true, false, true, false]);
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
        steps.describe(|_, _| ());
        let [again, further] = [1, 2].map(|counter| steps.place_of(raw(16, 32, counter), 1, Some(&Indirect)));
        assert!(again == first && matches!(steps.steps[further as usize], Step::Vetted(0, 2)));
        assert!(!steps.has_questions());
        steps.place_of(raw(40, 32, 1), 1, Some(&Indirect));
        assert!(steps.has_questions());
    }
}
