//! Stacks as hooks read them, and the recorder's questions about their frames. Nothing else can pin a
//! code for the recorder, or take its pin away.

use corkscrews_core::model::DEEPEST_STACK;
use corkscrews_core::recorder::{Batch, Code, FrameReader, Recorder, Slot, StackSource};
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::Layout;
use super::copier::ReadablePages;
use super::gvl::{Gvl, Safepoint};
use super::pins::{self, Pins};
use super::threads::Thread;
use super::weak::IsGarbage;
use super::{code, frames};
use crate::os::system;

pub struct Stacks {
    readers: Vec<FrameReader>,
    layout: Option<Layout>,
    is_garbage: Option<IsGarbage>,
    /// Some frames come from copies, which can hold any word.
    meets_copies: bool,
    pins: Pins,
    pinned: FxHashSet<u64>,
    lasting: FxHashSet<Code>,
    /// A pin would make these old, with all that they hold: one object's own method can hold a whole request.
    young: FxHashSet<Code>,
    young_pins: Pins,
    /// For a frame whose own method was lost: one that ran these instructions.
    by_body: FxHashMap<u64, Code>,
    /// Since the last marking began.
    has_dropped_code: bool,
}

struct Source<'a>(&'a mut Stacks, Gvl, ReadablePages);

impl StackSource for Source<'_> {
    fn vet(&mut self, raw: Code, markings: u64) -> Option<Code> {
        let Self(stacks, gvl, pages) = self;
        // SAFETY: with no marking since, the objects of a still stack and of a copy are alive, as
        // `copier.rs` argues. A torn copy can also hold any other word, so its page is tried first.
        let vetted = unsafe {
            let header = |object: u64| match stacks.meets_copies && !stacks.pinned.contains(&object) {
                true => pages.words(object),
                false => Some(*(object as *const _)),
            };
            match stacks.layout {
                _ if markings != pins::markings() => Err(()),
                None => Ok(raw),
                Some(layout) => code::vet(layout, raw, header, stacks.is_garbage)?,
            }
        };
        let code = vetted.ok().or_else(|| stacks.by_body.get(&raw.body).copied().filter(|_| raw.body != 0))?;
        // SAFETY: it has just been vetted, or is pinned.
        unsafe { stacks.pin(*gvl, code) };
        Some(code)
    }

    fn line(&self, code: Code, counter: u64) -> u32 {
        // SAFETY: the recorder asks only of codes that were vetted, and so are pinned.
        self.0.layout.map_or(counter as u32, |_| unsafe { code::line(code, counter) })
    }
}

impl Stacks {
    pub fn new(at: Safepoint) -> Self {
        Self {
            readers: (0..Slot::EACH).map(|_| FrameReader::default()).collect(),
            layout: Layout::get(),
            is_garbage: IsGarbage::find(),
            meets_copies: system().can_copy_stacks(),
            pins: Pins::new(at),
            pinned: FxHashSet::default(),
            lasting: FxHashSet::default(),
            young: FxHashSet::default(),
            young_pins: Pins::new(at),
            by_body: FxHashMap::default(),
            has_dropped_code: false,
        }
    }

    /// Allocates no Ruby object, so any hook may call it. All of `batch` must reach the recorder.
    pub fn read(&mut self, gvl: Gvl, thread: Thread, slot: Slot, is_in_trace_point: bool, batch: &mut Batch) {
        let (markings, reader) = (pins::markings(), &mut self.readers[slot.index()]);
        batch.push_stack(slot, markings, is_in_trace_point, |added| match self.layout {
            Some(layout) => layout.read(gvl, thread, reader, pins::era(), added),
            None => {
                added.extend(frames::list(gvl, thread, DEEPEST_STACK));
                0
            }
        });
    }

    /// Pins the frames that the recorder has taken in, as must happen before the collector next marks.
    pub fn vet(&mut self, gvl: Gvl, recorder: &mut Recorder) {
        recorder.vet(&mut Source(self, gvl, ReadablePages::default()));
    }

    /// Answers all of the recorder's questions.
    pub fn describe(&mut self, at: Safepoint, recorder: &mut Recorder) {
        self.vet(at.gvl(), recorder);
        match self.layout {
            Some(layout) => self.describe_in_place(layout, recorder),
            // SAFETY: every code that the recorder has was vetted here, and is pinned.
            None => recorder.describe(|code, frame| *frame = unsafe { frames::describe(at, code.method) }),
        }
    }

    /// Spares minor collections the marking of each pin.
    pub fn bundle(&self, at: Safepoint) {
        self.pins.bundle(at);
    }

    /// Lets the collector have code that the program has dropped. Returns how many codes it keeps, or `None`
    /// if the recorder still needs them all.
    pub fn forget(&mut self, gvl: Gvl, recorder: &mut Recorder, keeps_lasting: bool) -> Option<usize> {
        let kept = recorder.forget_codes(|code| keeps_lasting && self.lasting.contains(&code))?;
        self.has_dropped_code = true;
        self.pinned.clear();
        self.lasting.clear();
        self.by_body.clear();
        self.young.clear();
        [&self.pins, &self.young_pins].into_iter().for_each(|pins| pins.clear(gvl));
        self.lasting.extend(&kept);
        // SAFETY: they were pinned until now, and nothing has allocated since.
        kept.iter().for_each(|code| unsafe { self.pin(gvl, *code) });
        Some(kept.len())
    }

    /// It answers the recorder's questions where it can, which spares the program a job. Young code that has its
    /// name is left to the collector, and is named again if it stays.
    pub fn begin_marking(&mut self, gvl: Gvl, recorder: &mut Recorder) {
        self.vet(gvl, recorder);
        self.layout.into_iter().for_each(|layout| self.describe_in_place(layout, recorder));
        for code in self.young.extract_if(|code| recorder.release_code(*code)) {
            self.has_dropped_code = true;
            self.lasting.remove(&code);
            if self.by_body.get(&code.body) == Some(&code) {
                self.by_body.remove(&code.body);
            }
        }
        self.young_pins.clear(gvl);
        self.young_pins.pin(gvl, self.young.iter().copied().flat_map(objects_of));
        if !std::mem::take(&mut self.has_dropped_code) {
            pins::keep_era();
        }
    }

    pub fn release(self, gvl: Gvl) {
        self.pins.release(gvl);
        self.young_pins.release(gvl);
    }

    fn describe_in_place(&mut self, _: Layout, recorder: &mut Recorder) {
        // SAFETY: every code that the recorder has was vetted here, and is pinned. Neither caller is in the scheduler.
        recorder.describe(|code, frame| self.lasting.extend(unsafe { code::describe(code, frame) }.then_some(code)));
    }

    /// # Safety
    /// Its objects are alive.
    unsafe fn pin(&mut self, gvl: Gvl, code: Code) {
        // SAFETY: passed on to the caller.
        if objects_of(code).all(|object| unsafe { is_old(object) }) {
            self.by_body.insert(code.body, code);
            self.pins.pin(gvl, objects_of(code).filter(|object| self.pinned.insert(*object)));
        } else if self.young.insert(code) {
            self.by_body.entry(code.body).or_insert(code);
            self.young_pins.pin(gvl, objects_of(code));
        }
    }
}

fn objects_of(code: Code) -> impl Iterator<Item = u64> {
    [code.body & !7, code.method & !7].into_iter().filter(|object| *object != 0)
}

/// # Safety
/// `object` is alive.
unsafe fn is_old(object: u64) -> bool {
    // SAFETY: passed on to the caller.
    unsafe { (*(object as *const rb_sys::RBasic)).flags & rb_sys::ruby_fl_type::RUBY_FL_PROMOTED as u64 != 0 }
}
