//! Each slot's stack, kept up to date from its differences, and the frames that stand for no code:
//! sections within a stack, and a query on top.

use rustc_hash::FxHashMap;

use super::record::{Label, Slot};
use super::steps::{Name, Steps};
use super::tree::{Path, Tree};
use crate::model::sql::{self, Dialect};
use crate::model::units::IntervalKind;
use crate::model::{Frame, QUERY_FILE};
use crate::wire::event::EventBuffer;

/// A query that has not ended by the time that this many others are open never will.
const MOST_OPEN_QUERIES: usize = 4096;
const MOST_STATEMENTS: usize = 5000;
const OTHER_QUERIES: &str = "(other queries)";
/// Statements with parameters come again byte for byte. This many bytes of them are remembered.
const REMEMBERED_SQL: usize = 1 << 20;
const DEEPEST_SECTIONS: usize = 32;

/// A frame's place in the tree, and its line. `None` for one that could not be trusted.
type Entry = Option<(u32, u32)>;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Section {
    /// The frame that it lies just inside, and where that is in the stack.
    anchor: u32,
    depth: usize,
    frame: u32,
}

#[derive(Default)]
struct SlotStack {
    entries: Vec<Entry>,
    /// Of the first entries, with these sections.
    paths: Vec<Path>,
    sections: Vec<Section>,
}

pub struct Stacks {
    pub tree: Tree,
    slots: Vec<SlotStack>,
    current: usize,
    is_in_trace_point: bool,
    /// For each thread that is in any. Those past `DEEPEST_SECTIONS` only count.
    sections: FxHashMap<u32, (Vec<Section>, usize)>,
    /// Each with whether it yields its rows.
    open_queries: FxHashMap<u32, (u32, bool)>,
    statements: FxHashMap<Box<[u8]>, u32>,
    statement_bytes: usize,
    fingerprints: rustc_hash::FxHashSet<u32>,
}

impl Stacks {
    pub fn new(tree: Tree) -> Self {
        let (sections, open_queries, statements, fingerprints) = Default::default();
        let slots = (0..2 * Slot::EACH).map(|_| SlotStack::default()).collect();
        let (current, is_in_trace_point, statement_bytes) = (0, false, 0);
        Self {
            tree,
            slots,
            current,
            is_in_trace_point,
            sections,
            open_queries,
            statements,
            statement_bytes,
            fingerprints,
        }
    }

    /// Every one of `added` has been vetted and described.
    pub fn enter(&mut self, slot: Slot, shared: usize, added: impl Iterator<Item = u32>, steps: &mut Steps) {
        self.current = slot.0.into();
        let stack = &mut self.slots[self.current];
        stack.entries.truncate(shared);
        stack.paths.truncate(shared);
        stack.entries.extend(added.map(|step| steps.entry(step, |frame| self.tree.place(frame))));
    }

    pub fn set_in_trace_point(&mut self, is_in_trace_point: bool) {
        self.is_in_trace_point = is_in_trace_point;
    }

    /// The current stack. It ends before any frame that could not be trusted.
    pub fn path(&mut self, label: Label) -> Path {
        let depth = self.is_in_trace_point.then(|| self.watched_method()).flatten();
        let SlotStack { entries, paths, sections } = &mut self.slots[self.current];
        let wanted = self.sections.get(&label.thread).map_or(&[][..], |open| &open.0);
        if sections != wanted {
            let same = sections.iter().zip(wanted).take_while(|(old, new)| old == new).count();
            paths.truncate(sections[same..].iter().chain(&wanted[same..]).map(|it| it.depth).min().unwrap_or(0));
            wanted.clone_into(sections);
        }
        let mut path = paths.last().copied().unwrap_or_default();
        while let Some(&Some((frame, line))) = entries.get(paths.len()) {
            if !self.tree.frame(frame).is_own {
                path = self.tree.child(path, frame, line);
            }
            for section in sections.iter().filter(|it| (it.depth, it.anchor) == (paths.len(), frame)) {
                path = self.tree.child(path, section.frame, 0);
            }
            paths.push(path);
        }
        let path = depth.map_or(path, |depth| paths[..depth.min(paths.len())].last().copied().unwrap_or_default());
        let query = (label.query != 0).then(|| self.open_queries.get(&label.query)).flatten();
        query
            .filter(|(_, yields)| !yields || !self.is_in_callback())
            .map(|it| it.0)
            .map_or(path, |query| self.tree.child(path, query, 0))
    }

    /// With the frame of its query, or of the template in `file`, on top.
    pub fn path_of_interval(&mut self, label: Label, kind: IntervalKind, file: Option<&str>) -> Path {
        let path = self.path(Label { query: 0, ..label });
        let template =
            file.map(|file| self.tree.place(Frame { name: file.into(), file: file.into(), ..Frame::default() }));
        let query = self
            .open_queries
            .get(&label.query)
            .filter(|_| kind.is_query() || kind == IntervalKind::Wait)
            .map(|it| it.0);
        template.or(query).map_or(path, |top| self.tree.child(path, top, 0))
    }

    /// Whether the application's code is nearer the top than a database library's.
    fn is_in_callback(&self) -> bool {
        let mut frames = self.slots[self.current].entries.iter().rev().flatten().map(|it| &self.tree.frame(it.0).frame);
        const LIBRARIES: [&str; 5] = ["SQLite3::", "Sequel::", "PG::", "Mysql2::", "Trilogy#"];
        frames
            .find(|it| it.in_scope || LIBRARIES.iter().any(|name| it.name.contains(name)))
            .is_some_and(|it| it.in_scope)
    }

    /// Whether the innermost Ruby code is the profiler's.
    pub fn is_own(&self) -> bool {
        let frames = self.slots[self.current].entries.iter().rev().flatten().map(|it| self.tree.frame(it.0));
        frames.into_iter().find(|it| it.is_own || !it.is_in_c()).is_some_and(|it| it.is_own)
    }

    pub fn begin_section(&mut self, thread: u32, frame: Frame) {
        let anchor = self.watched_method().and_then(|depth| Some((self.slots[self.current].entries[depth]?.0, depth)));
        let (frame, (open, unlisted)) = (self.tree.intern(frame), self.sections.entry(thread).or_default());
        match anchor.filter(|_| open.len() < DEEPEST_SECTIONS && *unlisted == 0) {
            Some((anchor, depth)) => open.push(Section { anchor, depth, frame }),
            None => *unlisted += 1,
        }
    }

    pub fn end_section(&mut self, thread: u32) {
        let Some((open, unlisted)) = self.sections.get_mut(&thread) else { return };
        match unlisted.checked_sub(1) {
            Some(fewer) => *unlisted = fewer,
            None => drop(open.pop()),
        }
        if open.is_empty() && *unlisted == 0 {
            self.sections.remove(&thread);
        }
    }

    pub fn begin_query(&mut self, serial: u32, statement: Box<[u8]>, dialect: Dialect, yields: bool) {
        let frame = self.statements.get(&statement).copied().unwrap_or_else(|| {
            let query = |name: String| Frame { name, file: QUERY_FILE.into(), ..Frame::default() };
            let mut frame = self.tree.intern(query(sql::fingerprint(&statement, dialect)));
            if self.fingerprints.len() >= MOST_STATEMENTS && !self.fingerprints.contains(&frame) {
                frame = self.tree.intern(query(OTHER_QUERIES.into()));
            }
            self.fingerprints.insert(frame);
            self.statement_bytes += statement.len() + size_of::<(Box<[u8]>, u32)>();
            if self.statement_bytes > REMEMBERED_SQL {
                (self.statements, self.statement_bytes) = Default::default();
            }
            self.statements.insert(statement, frame);
            frame
        });
        if self.open_queries.len() >= MOST_OPEN_QUERIES {
            self.open_queries.clear();
        }
        self.open_queries.insert(serial, (frame, yields));
    }

    pub fn end_query(&mut self, serial: u32) {
        self.open_queries.remove(&serial);
    }

    /// Empties the tree of all but the frames that are still in use.
    pub fn forget(&mut self, steps: &mut Steps, events: &mut EventBuffer) {
        let old = self.tree.forget(events);
        let mut renew = |place: &mut u32| *place = self.tree.intern(old[*place as usize].frame.clone());
        for stack in &mut self.slots {
            stack.entries.iter_mut().flatten().for_each(|(place, _)| renew(place));
            (stack.paths, stack.sections) = Default::default();
        }
        for section in self.sections.values_mut().flat_map(|open| &mut open.0) {
            [&mut section.anchor, &mut section.frame].into_iter().for_each(&mut renew);
        }
        self.open_queries.values_mut().for_each(|(frame, _)| renew(frame));
        for (_, name) in &mut steps.codes {
            if let Name::Interned(place) = name {
                renew(place);
            }
        }
        (self.statements, self.statement_bytes, self.fingerprints) = Default::default();
    }

    /// Where the method is whose trace point is running.
    fn watched_method(&self) -> Option<usize> {
        let frames = self.slots[self.current].entries.iter().enumerate().rev();
        let in_hook = frames.map_while(|(depth, entry)| Some((depth, self.tree.frame((*entry)?.0))));
        in_hook.take_while(|(_, it)| it.is_own || it.is_in_c()).filter(|(_, it)| it.is_own).last()?.0.checked_sub(1)
    }
}
