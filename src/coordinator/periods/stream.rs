//! One process's events, numbered afresh in each period, which names only what its own samples use.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::Nanos;
use crate::model::{Collection, Frame, Tags};
use crate::wire::event::{Event, EventBuffer};

/// What a process has announced, each with its number in this period once it has one.
struct Table<T> {
    /// The process's number for the first entry.
    first: u32,
    entries: Vec<(T, Option<u32>)>,
    taken: u32,
}

impl<T> Table<T> {
    fn starting_at(first: u32) -> Self {
        Self { first, entries: Vec::new(), taken: first }
    }

    fn get(&mut self, number: u32) -> Option<&mut (T, Option<u32>)> {
        self.entries.get_mut(number.checked_sub(self.first)? as usize)
    }

    /// `announce` is called for its first use in the period. One that is unknown becomes 0.
    fn renumber(&mut self, number: u32, announce: impl FnOnce(&T)) -> u32 {
        let next = self.taken;
        let Some((value, new)) = self.get(number) else { return 0 };
        if let Some(new) = new {
            return *new;
        }
        announce(value);
        *new = Some(next);
        self.taken += 1;
        next
    }

    fn begin_period(&mut self, first: u32) {
        self.taken = first;
        self.entries.iter_mut().for_each(|entry| entry.1 = None);
    }

    fn forget(&mut self) {
        self.first += std::mem::take(&mut self.entries).len() as u32;
    }
}

pub struct Stream {
    process: Option<(u32, String)>,
    yjit: Option<String>,
    is_introduced: bool,
    frames: Table<Frame>,
    /// A parent, a frame and a line.
    stacks: Table<[u32; 3]>,
    tags: Table<Tags>,
    classes: Table<String>,
    /// Each with whether this period has named it.
    threads: FxHashMap<u32, (String, bool)>,
    /// The application's files that were named since this was last emptied.
    pub new_files: BTreeSet<String>,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            process: None,
            yjit: None,
            is_introduced: true,
            frames: Table::starting_at(0),
            stacks: Table::starting_at(1),
            tags: Table::starting_at(1),
            classes: Table::starting_at(0),
            threads: FxHashMap::default(),
            new_files: BTreeSet::new(),
        }
    }
}

impl Stream {
    pub fn begin_period(&mut self) {
        self.is_introduced = false;
        self.frames.begin_period(0);
        self.stacks.begin_period(1);
        self.tags.begin_period(1);
        self.classes.begin_period(0);
        // Even a waiting thread has a sample twice a second, so one that had none has ended.
        if self.threads.len() > 1000 {
            self.threads.retain(|_, (_, is_named)| *is_named);
        }
        self.threads.values_mut().for_each(|thread| thread.1 = false);
    }

    pub fn is_introduced(&self) -> bool {
        self.is_introduced
    }

    pub fn introduce(&mut self, out: &mut EventBuffer) {
        if !std::mem::replace(&mut self.is_introduced, true) {
            self.process.iter().for_each(|(pid, ruby)| out.push(&Event::Process { pid: *pid, ruby, at: 0 }));
            self.yjit.iter().for_each(|state| out.push(&Event::Yjit(state)));
        }
    }

    pub fn follow(&mut self, mut event: Event, began: Nanos, out: &mut EventBuffer) {
        match &mut event {
            Event::Frame(frame) => return self.frames.entries.push((std::mem::take(frame), None)),
            Event::Stack { parent, frame, line } => return self.descend(*parent, &[(*frame, *line)]),
            Event::Stacks { parent, frames } => return self.descend(*parent, frames),
            Event::Tags(tags) => return self.tags.entries.push((std::mem::take(tags), None)),
            Event::Class(name) => return self.classes.entries.push(((*name).into(), None)),
            Event::Forgotten => return (self.frames.forget(), self.stacks.forget()).0,
            Event::Process { pid, ruby, .. } => self.process = Some((*pid, (*ruby).into())),
            Event::Lineage { .. } | Event::Objects(_) => return,
            Event::Yjit(state) => self.yjit = Some((*state).into()),
            Event::Thread { number, name } => _ = self.threads.insert(*number, ((*name).into(), true)),
            Event::Interval { stack, .. } => *stack = self.stack(*stack, out),
            Event::Helped { asked, .. } => *asked = (*asked - began).max(0),
            Event::Sample { thread, stack, tags, .. } | Event::Allocation { thread, stack, tags, .. } => {
                *stack = self.stack(*stack, out);
                *tags = self.tags.renumber(*tags, |tags| out.push(&Event::Tags(tags.clone())));
                if let Some((name, is_named @ false)) = self.threads.get_mut(thread) {
                    out.push(&Event::Thread { number: *thread, name });
                    *is_named = true;
                }
            }
            _ => {}
        }
        if let Event::Allocation { class, .. } = &mut event {
            *class = self.classes.renumber(*class, |name| out.push(&Event::Class(name)));
        }
        if let Event::Process { at, .. }
        | Event::Sample { at, .. }
        | Event::Allocation { at, .. }
        | Event::Collection(Collection { at, .. })
        | Event::Detached { at }
        | Event::Interval { at, .. }
        | Event::Helped { at, .. }
        | Event::Visits { at, .. }
        | Event::Span { at, .. }
        | Event::Unit { at, .. } = &mut event
        {
            *at = (*at - began).max(0);
        }
        out.push(&event);
    }

    fn descend(&mut self, mut parent: u32, frames: &[(u32, u32)]) {
        for &(frame, line) in frames {
            self.stacks.entries.push(([parent, frame, line], None));
            parent = self.stacks.first + self.stacks.entries.len() as u32 - 1;
        }
    }

    fn stack(&mut self, number: u32, out: &mut EventBuffer) -> u32 {
        let (mut missing, mut at) = (Vec::new(), number);
        while let Some(&mut ([parent, frame, line], None)) = self.stacks.get(at).filter(|it| it.0[0] < at) {
            missing.push((at, frame, line));
            at = parent;
        }
        let parent = self.stacks.get(at).and_then(|it| it.1).unwrap_or(0);
        let (mut innermost, mut frames) = (parent, Vec::new());
        for (stack, frame, line) in missing.into_iter().rev() {
            let announce = |frame: &Frame| {
                self.new_files.extend(frame.in_scope.then(|| frame.file.clone()));
                out.push(&Event::Frame(frame.clone()));
            };
            frames.push((self.frames.renumber(frame, announce), line));
            innermost = self.stacks.renumber(stack, |_| {});
        }
        if !frames.is_empty() {
            out.push(&Event::Stacks { parent, frames });
        }
        innermost
    }
}
