//! Turns the VM's raw frames into numbered stacks, announcing each frame and stack once.

use std::iter::successors;

use rustc_hash::FxHashMap;

use crate::key_of;
use crate::model::scope::Scope;
use crate::model::{CUT_FRAME, DEEPEST_STACK, Frame};
use crate::runtime::treatment::{Site, TargetKind, Treatment};
use crate::wire::event::{Event, EventBuffer};

/// Past these the table starts afresh, which bounds its memory and what it keeps from the collector.
const MOST_FRAMES: usize = 100_000;
const MOST_STACKS: usize = 400_000;

/// Methods whose waits another thread ends.
const SYNCHRONIZERS: [&str; 8] = [
    "Thread::Mutex#",
    "Thread::Queue#",
    "Thread::SizedQueue#",
    "Thread::ConditionVariable#",
    "Monitor#",
    "Thread#join",
    "Thread#value",
    "Thread.stop",
];

/// A frame's address, which the caller keeps from being reused, and its current line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawFrame {
    pub address: u64,
    pub line: i32,
}

impl RawFrame {
    /// Stands for the frames past `DEEPEST_STACK`.
    pub const CUT: Self = Self { address: 0, line: 0 };

    /// The 64-bit hash of a path that ends here. Paths with the same hash pass for one, which among
    /// `MOST_STACKS` of them happens in one table of 200 million.
    fn extend(self, path: u64) -> u64 {
        let step = self.address.wrapping_add((self.line as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let product = u128::from(path ^ step) * 0xa076_1d64_78bd_642f;
        product as u64 ^ (product >> 64) as u64
    }
}

#[derive(Clone, Copy)]
struct Known {
    id: u32,
    file_key: u64,
    name_key: u64,
    first_line: u32,
    in_scope: bool,
    own: bool,
    is_method: bool,
    evaluates: bool,
    synchronizes: bool,
    sends: bool,
}

/// What holds for a path from the root down to one frame.
#[derive(Clone, Copy, Default)]
struct Path {
    parent: Option<u32>,
    stack: u32,
    site: Site,
    name_key: u64,
    /// The method whose binding the innermost `eval` runs in.
    eval_host: u64,
    evaluates: bool,
    synchronizes: bool,
    sends: bool,
}

/// A sample finds the caches cold, so a stack that has been seen costs one lookup, whatever its depth.
#[derive(Default)]
pub struct StackTable {
    scope: Scope,
    frames: FxHashMap<u64, Known>,
    paths: Vec<Path>,
    path_by_hash: FxHashMap<u64, u32>,
    frame_count: u32,
    stack_count: u32,
    current: Option<u32>,
    /// Of the current stack down to each depth.
    hashes: Vec<u64>,
}

impl StackTable {
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    /// Makes `frames`, root first, the current stack. If one of them has not been learnt yet, this
    /// returns false and the current stack is unfit for use.
    pub fn enter(&mut self, frames: impl Iterator<Item = RawFrame> + Clone, events: &mut EventBuffer) -> bool {
        let mut hash = u64::MAX;
        self.hashes.clear();
        self.hashes.extend(frames.clone().map(|raw| {
            hash = raw.extend(hash);
            hash
        }));
        let seen = self.hashes.iter().rposition(|hash| self.path_by_hash.contains_key(hash));
        self.current = seen.map(|depth| self.path_by_hash[&self.hashes[depth]]);
        let depths = seen.map_or(0, |depth| depth + 1)..self.hashes.len();
        depths.is_empty() || frames.skip(depths.start).zip(depths).all(|(raw, depth)| self.descend(raw, depth, events))
    }

    pub fn knows(&self, address: u64) -> bool {
        self.frames.contains_key(&address)
    }

    pub fn learn(&mut self, address: u64, mut frame: Frame, events: &mut EventBuffer) {
        frame.file = self.scope.absolute(frame.file);
        frame.in_scope = self.scope.contains(&frame.file);
        let known = Known {
            id: self.frame_count,
            file_key: key_of(frame.file.as_bytes()),
            name_key: key_of(frame.name.as_bytes()),
            first_line: frame.line,
            in_scope: frame.in_scope,
            own: self.scope.is_own(&frame),
            is_method: frame.is_method(),
            evaluates: ["Kernel#eval", "Kernel.eval", "Binding#eval"].contains(&frame.name.as_str()),
            synchronizes: SYNCHRONIZERS.iter().any(|prefix| frame.name.starts_with(prefix)),
            sends: ["#write", "#syswrite", "#<<", "#send", "#flush"].iter().any(|name| frame.name.ends_with(name)),
        };
        if !known.own {
            events.push(&Event::Frame(frame));
            self.frame_count += 1;
        }
        self.frames.insert(address, known);
    }

    pub fn stack(&self) -> u32 {
        self.path().stack
    }

    /// The innermost application line.
    pub fn site(&self) -> Site {
        self.path().site
    }

    /// Whether a wait here is for a lock, a queue or another thread.
    pub fn is_synchronizing(&self) -> bool {
        self.path().synchronizes
    }

    /// Whether a wait here only hands data over, so that it is no round trip.
    pub fn is_sending(&self) -> bool {
        self.path().sends
    }

    pub fn runs_in(&self, treatment: &Treatment) -> bool {
        self.is_in(treatment, TargetKind::Line)
    }

    pub fn waits_in(&self, treatment: &Treatment) -> bool {
        !self.is_synchronizing() && self.is_in(treatment, TargetKind::Wait)
    }

    /// Starts afresh if a limit is reached. True means that no address is remembered any more.
    pub fn make_room(&mut self) -> bool {
        let full = self.frames.len() >= MOST_FRAMES;
        if full {
            self.frames.clear();
        }
        if full || self.paths.len() >= MOST_STACKS {
            self.paths.clear();
            self.path_by_hash.clear();
            self.current = None;
        }
        full
    }

    fn path(&self) -> Path {
        self.current.map_or_else(Path::default, |index| self.paths[index as usize])
    }

    fn is_in(&self, treatment: &Treatment, by_line: TargetKind) -> bool {
        let mut outwards = successors(self.current, |&index| self.paths[index as usize].parent);
        match treatment.kind {
            TargetKind::Method => outwards.any(|index| self.paths[index as usize].name_key == treatment.site.key),
            kind => kind == by_line && self.site() == treatment.site,
        }
    }

    /// Adds the path from the current one to `raw`. False if that frame has not been learnt.
    fn descend(&mut self, raw: RawFrame, depth: usize, events: &mut EventBuffer) -> bool {
        if raw == RawFrame::CUT && !self.knows(raw.address) {
            let text = format!(
                "Stacks over {DEEPEST_STACK} frames deep lost their outermost frames, and start at {CUT_FRAME}."
            );
            events.push(&Event::Warning(&text));
            self.learn(raw.address, Frame::synthetic(CUT_FRAME), events);
        }
        let (Some(&frame), parent) = (self.frames.get(&raw.address), self.path()) else { return false };
        let eval_host = if parent.evaluates && frame.is_method { raw.address } else { parent.eval_host };
        // CRuby reports evaluated code, such as an ERB template, as the method that lent its
        // binding, but with the lines of the string. Those are no lines of the method's file.
        let line = u32::try_from(raw.line).unwrap_or(0);
        let evaluated = frame.is_method && (raw.address == eval_host || line < frame.first_line);
        let line = if evaluated { 0 } else { line };

        if !frame.own {
            events.push(&Event::Stack { parent: parent.stack, frame: frame.id, line });
            self.stack_count += 1;
        }
        self.paths.push(Path {
            parent: self.current,
            stack: if frame.own { parent.stack } else { self.stack_count },
            site: if frame.in_scope && line > 0 { Site { key: frame.file_key, line } } else { parent.site },
            name_key: frame.name_key,
            eval_host,
            evaluates: frame.evaluates,
            // Under a fiber scheduler, our own hook is on top.
            synchronizes: if frame.own { parent.synchronizes } else { frame.synchronizes },
            sends: frame.sends,
        });
        let index = self.paths.len() as u32 - 1;
        self.path_by_hash.insert(self.hashes[depth], index);
        self.current = Some(index);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Target;

    const FRAMES: [(&str, &str, u32); 5] = [
        ("Shop#buy", "/app/shop.rb", 10),
        ("ERB#result", "/lib/erb.rb", 1),
        ("Kernel#eval", "", 0),
        ("Thread::Mutex#lock", "", 0),
        ("Shop#price", "/app/shop.rb", 30),
    ];

    fn enter(table: &mut StackTable, frames: &[(u64, i32)]) -> usize {
        let mut events = EventBuffer::default();
        for &(address, _) in frames {
            let (name, file, line) = FRAMES[address as usize - 1];
            if !table.knows(address) {
                table.learn(
                    address,
                    Frame { name: name.into(), file: file.into(), line, in_scope: false },
                    &mut events,
                );
            }
        }
        assert!(table.enter(frames.iter().map(|&(address, line)| RawFrame { address, line }), &mut events));
        Event::decode(events.bytes()).count()
    }

    fn table() -> StackTable {
        StackTable::new(Scope { roots: vec!["/app".into()], ..Scope::default() })
    }

    #[test]
    fn frames_and_stacks_are_announced_once() {
        let mut table = table();
        assert_eq!(enter(&mut table, &[(1, 12), (2, 5)]), 4);
        let first = table.stack();
        assert_eq!(enter(&mut table, &[(1, 13)]), 1);
        assert_eq!(enter(&mut table, &[(1, 12), (2, 5)]), 0);
        assert_eq!(table.stack(), first);
    }

    #[test]
    fn library_and_template_time_belongs_to_the_calling_line() {
        let mut table = table();
        enter(&mut table, &[(1, 12), (2, 5), (3, 0), (1, 40), (1, 41)]);
        assert_eq!(table.site(), Site { key: key_of(b"/app/shop.rb"), line: 12 });
        enter(&mut table, &[(1, 12), (2, 5), (3, 0), (1, 40), (5, 31)]);
        assert_eq!(table.site().line, 31);
    }

    #[test]
    fn a_wait_for_a_lock_is_in_no_target() {
        let wait = Treatment::of(&Target::Wait { file: "/app/shop.rb".into(), line: 12 }, 50);
        let method = Treatment::of(&Target::Method { name: "Shop#buy".into() }, 50);
        let mut table = table();
        enter(&mut table, &[(1, 12), (2, 5)]);
        assert!(table.waits_in(&wait) && table.waits_in(&method));
        assert!(!table.runs_in(&wait) && table.runs_in(&method));
        enter(&mut table, &[(1, 12), (4, 0)]);
        assert!(!table.waits_in(&wait) && !table.waits_in(&method));
    }

    #[test]
    fn every_path_keeps_a_number_of_its_own() {
        let (mut table, mut random, mut numbers) = (table(), fastrand::Rng::with_seed(1), FxHashMap::default());
        for _ in 0..5000 {
            let path: Vec<_> =
                (0..random.usize(..7)).map(|_| ([1, 5][random.usize(..2)], random.i32(30..33))).collect();
            enter(&mut table, &path);
            assert_eq!(*numbers.entry(path).or_insert(table.stack()), table.stack());
        }
        assert_eq!(numbers.values().collect::<rustc_hash::FxHashSet<_>>().len(), numbers.len());
    }

    #[test]
    fn an_unnamed_frame_fails_the_walk() {
        let unknown = [RawFrame { address: 9, line: 1 }].into_iter();
        assert!(!table().enter(unknown, &mut EventBuffer::default()));
    }
}
