//! The core's stack table, together with the pins that keep each of its codes alive. Nothing else
//! can put a code in the table, or take its pin away.

use corkscrews_core::model::scope::Scope;
use corkscrews_core::model::{DEEPEST_STACK, Target};
use corkscrews_core::runtime::stack_table::{Code, Inspector, Path, RawFrame, Resolved, StackTable};
use corkscrews_core::wire::event::EventBuffer;
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::Layout;
use super::copier::Copies;
use super::gvl::{Gvl, Safepoint};
use super::pins::{self, Pins};
use super::threads::Thread;
use super::{code, frames};
use crate::os::OwnMemory;

pub struct Stacks {
    table: StackTable,
    known: Known,
    listed: Vec<RawFrame>,
    last_copy: Vec<RawFrame>,
    memory: OwnMemory,
}

struct Known {
    layout: Option<Layout>,
    pins: Pins,
    pinned: FxHashSet<u64>,
    /// For a frame whose own method was lost: the last that ran these instructions.
    by_body: FxHashMap<u64, Code>,
}

#[derive(Clone, Copy)]
enum Source {
    /// A stack that cannot change.
    Still,
    /// A copy, with no marking since.
    Fresh(OwnMemory),
    /// A copy whose objects may have gone.
    Stale,
}

struct Reader<'a>(&'a mut Known, Gvl, Source);

impl Inspector for Reader<'_> {
    fn vet(&mut self, raw: Code) -> Option<Code> {
        let Self(known, gvl, source) = self;
        let usual = || known.by_body.get(&raw.body).copied().filter(|_| raw.body != 0);
        // SAFETY: the objects of a still stack and of a fresh copy are alive, as `copier.rs` argues.
        // A torn copy can also hold any other word, so of a copy only what is pinned is read directly.
        let vetted = unsafe {
            match (known.layout, *source) {
                (None, _) => Ok(raw),
                (Some(layout), Source::Still) => code::vet(layout, raw, |object| Some(*(object as *const _)))?,
                (Some(layout), Source::Fresh(memory)) => code::vet(layout, raw, |object| {
                    if known.pinned.contains(&object) { Some(*(object as *const _)) } else { memory.words(object) }
                })?,
                (_, Source::Stale) => Err(()),
            }
        };
        let code = vetted.ok().or_else(usual)?;
        if known.by_body.insert(code.body, code) != Some(code) {
            let objects = [code.body & !7, code.method].into_iter();
            known.pins.pin(*gvl, objects.filter(|object| *object != 0 && known.pinned.insert(*object)));
        }
        Some(code)
    }

    fn line(&self, code: Code, counter: u64) -> u32 {
        // SAFETY: the table asks only of codes that were vetted, and so are pinned.
        self.0.layout.map_or(counter as u32, |_| unsafe { code::line(code, counter) })
    }
}

impl Stacks {
    pub fn new(at: Safepoint, scope: Scope, named_targets: Vec<Target>) -> Self {
        let (pinned, by_body, listed, last_copy) = Default::default();
        let known = Known { layout: Layout::get(), pins: Pins::new(at), pinned, by_body };
        Self { table: StackTable::new(scope, named_targets), known, listed, last_copy, memory: OwnMemory::new() }
    }

    /// Allocates no Ruby object, so any hook may call it. `number` is the thread's.
    pub fn enter(&mut self, gvl: Gvl, thread: Thread, number: u32) -> Path {
        match self.known.layout {
            Some(layout) => layout.list(gvl, thread, &mut self.listed),
            None => frames::list(gvl, thread, DEEPEST_STACK, &mut self.listed),
        }
        self.table.enter(number, &self.listed, &mut Reader(&mut self.known, gvl, Source::Still))
    }

    /// Likewise, and empties `copies`. `thread_of` gives the number of a copy's thread.
    pub fn enter_copies<T>(
        &mut self,
        gvl: Gvl,
        copies: &mut Copies<T>,
        thread_of: fn(&T) -> u32,
        into: &mut Vec<(T, Path)>,
    ) {
        let (mut frames, now) = (copies.frames.drain(..), pins::markings());
        for (label, shared, added, markings) in copies.stacks.drain(..) {
            self.last_copy.truncate(shared);
            self.last_copy.extend(frames.by_ref().take(added));
            let source = if markings == now { Source::Fresh(self.memory) } else { Source::Stale };
            let path = self.table.enter(thread_of(&label), &self.last_copy, &mut Reader(&mut self.known, gvl, source));
            into.push((label, path));
        }
    }

    pub fn query(&mut self, fingerprint: &str) -> u32 {
        self.table.query(fingerprint)
    }

    pub fn in_query(&mut self, path: Path, query: u32, events: &mut EventBuffer) -> Path {
        self.table.in_query(path, query, events)
    }

    pub fn name_all(&mut self, at: Safepoint, events: &mut EventBuffer) {
        let layout = self.known.layout;
        // SAFETY: every code in the table has been vetted and pinned.
        let describe = |code: Code| unsafe {
            layout.map_or_else(|| frames::describe(at, code.method), |_| code::describe(at, code))
        };
        self.table.name_all(describe, events);
    }

    pub fn resolve(&mut self, path: Path, events: &mut EventBuffer) -> Option<Resolved> {
        self.table.resolve(path, events)
    }

    pub fn table(&self) -> &StackTable {
        &self.table
    }

    /// Lets the collector have all code that the program has dropped. Every path loses its meaning.
    pub fn forget(&mut self, gvl: Gvl) {
        self.table.forget();
        self.known.pinned.clear();
        self.known.by_body.clear();
        self.known.pins.clear(gvl);
    }

    pub fn release(self, gvl: Gvl) {
        self.known.pins.release(gvl);
    }
}
