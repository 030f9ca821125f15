//! Turns the VM's raw frames into numbered stacks, announcing each frame and stack once.
//!
//! It takes two steps, because naming a frame allocates Ruby objects, and most hooks must not.
//! `enter` gives a stack its `Path` at once. `resolve` numbers it once its frames have names.

use std::iter::successors;

use rustc_hash::FxHashMap;

use crate::model::scope::Scope;
use crate::model::{CUT_FRAME, DEEPEST_STACK, Frame, FrameKeys, Matcher, QUERY_FILE, Site, State, Target};
use crate::wire::event::{Event, EventBuffer};

/// Past these the table starts afresh, which bounds its memory and what it keeps from the collector.
const MOST_CODES: usize = 100_000;
const MOST_PATHS: usize = 400_000;
const MOST_QUERIES: usize = 5000;
const OTHER_QUERIES: &str = "(other queries)";
/// Threads past this many share the memory of their last stacks.
const REMEMBERED_STACKS: usize = 32;

/// A frame as the VM's stack holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawFrame {
    pub code: Code,
    pub counter: u64,
}

/// The addresses of its instructions and of its method. Either may be 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Code {
    pub body: u64,
    pub method: u64,
}

impl RawFrame {
    /// Stands for the frames past `DEEPEST_STACK`.
    pub const CUT: Self = Self { code: Code { body: 0, method: 0 }, counter: 0 };

    /// Steps with the same 64-bit hash pass for one, which happens in one full table of 200 million.
    fn hash_under(self, parent: Path) -> u64 {
        let mix = |one: u64, other: u64| {
            let product = u128::from(one ^ 0xa076_1d64_78bd_642f) * u128::from(other ^ 0xe703_7ed1_a0b4_28db);
            product as u64 ^ (product >> 64) as u64
        };
        mix(mix(self.code.body, self.code.method), mix(self.counter, parent.0.into()))
    }
}

/// What only the VM knows of a raw frame. It is asked only about what is new.
pub trait Inspector {
    /// The lasting form of a code that is not in the table, or `None` if it cannot be trusted. It
    /// must stay alive, and in its place, until the table has forgotten it.
    fn vet(&mut self, code: Code) -> Option<Code>;
    /// For a code that `vet` has returned.
    fn line(&self, code: Code, counter: u64) -> u32;
}

/// A stack in the table, until it forgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Path(pub u32);

/// What holds for a whole stack.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resolved {
    /// Its number in the recording.
    pub stack: u32,
    /// The innermost application line.
    pub site: Site,
    /// A wait here is for a lock, a queue or another thread.
    pub synchronizes: bool,
    /// A wait here only hands data over, so it is no round trip.
    pub sends: bool,
    /// The innermost Ruby code is the profiler's.
    pub is_own: bool,
}

struct Node {
    parent: Path,
    code: u32,
    line: u32,
    resolved: Option<Resolved>,
}

struct Named {
    /// `None` for the profiler's own frames, which recordings leave out.
    number: Option<u32>,
    keys: FrameKeys,
    is_in_c: bool,
    synchronizes: bool,
    sends: bool,
}

#[derive(Default)]
pub struct StackTable {
    scope: Scope,
    named_targets: Vec<Target>,
    codes: Vec<(Code, Option<Named>)>,
    code_indexes: FxHashMap<Code, u32>,
    unnamed: Vec<u32>,
    nodes: Vec<Node>,
    /// A step's hash is here if its node follows its parent's, as most do, and else in `branches`. So a
    /// walk reads memory in order, where a large application's map would miss the cache at each frame.
    steps: Vec<u64>,
    branches: FxHashMap<u64, Path>,
    /// Most of a deep stack is as it was a moment ago, and comparing is cheaper than looking up.
    last_stacks: Vec<Vec<(RawFrame, Path)>>,
    queries: Vec<String>,
    query_numbers: FxHashMap<String, u32>,
    frame_count: u32,
    stack_count: u32,
}

impl StackTable {
    pub fn new(scope: Scope, named_targets: Vec<Target>) -> Self {
        let last_stacks = vec![Vec::new(); REMEMBERED_STACKS];
        Self { scope, named_targets, last_stacks, ..Self::default() }
    }

    /// `frames` come root first. The stack ends before any frame that cannot be trusted.
    pub fn enter(&mut self, thread: u32, frames: &[RawFrame], vm: &mut impl Inspector) -> Path {
        let mut last = std::mem::take(&mut self.last_stacks[thread as usize % REMEMBERED_STACKS]);
        last.truncate(last.iter().zip(frames).take_while(|((old, _), new)| old == *new).count());
        let mut path = last.last().map_or(Path::default(), |(_, path)| *path);
        for &raw in &frames[last.len()..] {
            let Some(next) = self.descend(path, raw, vm) else { break };
            path = next;
            last.push((raw, path));
        }
        self.last_stacks[thread as usize % REMEMBERED_STACKS] = last;
        path
    }

    /// Numbers a fingerprint, from 1.
    pub fn query(&mut self, fingerprint: &str) -> u32 {
        let is_admitted = self.queries.len() < MOST_QUERIES || self.query_numbers.contains_key(fingerprint);
        let name = if is_admitted { fingerprint } else { OTHER_QUERIES };
        self.query_numbers.get(name).copied().unwrap_or_else(|| {
            self.queries.push(name.into());
            self.query_numbers.insert(name.into(), self.queries.len() as u32);
            self.queries.len() as u32
        })
    }

    /// The same stack with the frame of a query on top, unless `query` is 0.
    pub fn in_query(&mut self, path: Path, query: u32, events: &mut EventBuffer) -> Path {
        let Some(name) = self.queries.get((query as usize).wrapping_sub(1)) else { return path };
        // No object is at an odd address.
        let code = Code { body: 0, method: u64::from(query) << 1 | 1 };
        let hash = RawFrame { code, counter: 0 }.hash_under(path);
        if let Some(known) = self.child(path, hash) {
            return known;
        }
        if !self.code_indexes.contains_key(&code) {
            let frame = Frame { name: name.clone(), file: QUERY_FILE.into(), ..Frame::default() };
            let index = self.add_code(code);
            self.name(index, frame, events);
        }
        self.add_path(hash, path, self.code_indexes[&code], 0)
    }

    pub fn has_unnamed(&self) -> bool {
        !self.unnamed.is_empty()
    }

    pub fn name_all(&mut self, mut describe: impl FnMut(Code) -> Frame, events: &mut EventBuffer) {
        for index in std::mem::take(&mut self.unnamed) {
            let frame = match self.codes[index as usize].0 {
                code if code == RawFrame::CUT.code => {
                    events.push(&Event::Warning(&format!(
                        "Stacks over {DEEPEST_STACK} frames deep lost their outermost frames, and start at {CUT_FRAME}."
                    )));
                    Frame::synthetic(CUT_FRAME)
                }
                code => self.scope.place(describe(code)),
            };
            self.name(index, frame, events);
        }
    }

    /// `None` while one of its frames has no name.
    pub fn resolve(&mut self, path: Path, events: &mut EventBuffer) -> Option<Resolved> {
        if let Some(resolved) = self.resolved(path) {
            return Some(resolved);
        }
        let new: Vec<_> = self.outwards(path).take_while(|(_, node)| node.resolved.is_none()).map(|it| it.0).collect();
        if new.iter().any(|path| self.codes[self.nodes[path.0 as usize - 1].code as usize].1.is_none()) {
            return None;
        }
        let (mut first_parent, mut frames) = (None, Vec::new());
        for path in new.into_iter().rev() {
            let Node { parent, code, line, .. } = self.nodes[path.0 as usize - 1];
            let (above, frame) = (self.resolved(parent)?, self.codes[code as usize].1.as_ref()?);
            let mut resolved = Resolved { is_own: true, ..above };
            if let Some(number) = frame.number {
                first_parent.get_or_insert(above.stack);
                frames.push((number, line));
                self.stack_count += 1;
                let Named { synchronizes, sends, is_in_c, .. } = *frame;
                let site = frame.keys.site(line).unwrap_or(above.site);
                resolved =
                    Resolved { stack: self.stack_count, site, synchronizes, sends, is_own: is_in_c && above.is_own };
            }
            self.nodes[path.0 as usize - 1].resolved = Some(resolved);
        }
        first_parent
            .into_iter()
            .for_each(|parent| events.push(&Event::Stacks { parent, frames: std::mem::take(&mut frames) }));
        self.resolved(path)
    }

    /// For a path that has been resolved.
    pub fn matches(&self, path: Path, matcher: &Matcher, state: State) -> bool {
        let frames =
            self.outwards(path).filter_map(|(_, it)| Some((&self.codes[it.code as usize].1.as_ref()?.keys, it.line)));
        matcher.matches(state, frames)
    }

    /// The stack that called the method whose trace point is running, once its frames have names.
    pub fn below_hook(&self, path: Path) -> Path {
        let named = |node: &Node| self.codes[node.code as usize].1.as_ref();
        let in_hook =
            self.outwards(path).take_while(|(_, node)| named(node).is_some_and(|it| it.number.is_none() || it.is_in_c));
        let outermost = in_hook.filter(|(_, node)| named(node).is_some_and(|it| it.number.is_none())).last();
        outermost.and_then(|(_, node)| self.outwards(node.parent).next()).map_or(path, |(_, method)| method.parent)
    }

    /// Whether they differ at most in the line of their top frames.
    pub fn is_same_call(&self, one: Path, other: Path) -> bool {
        let call = |path| self.outwards(path).next().map(|(_, node)| (node.parent, node.code));
        call(one) == call(other)
    }

    pub fn path_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_full(&self) -> bool {
        self.codes.len() >= MOST_CODES || self.nodes.len() >= MOST_PATHS
    }

    /// No code and no path is remembered any more.
    pub fn forget(&mut self) {
        self.codes.clear();
        self.code_indexes.clear();
        self.unnamed.clear();
        self.nodes.clear();
        self.steps.clear();
        self.branches.clear();
        self.last_stacks.iter_mut().for_each(Vec::clear);
    }

    fn descend(&mut self, parent: Path, raw: RawFrame, vm: &mut impl Inspector) -> Option<Path> {
        let hash = raw.hash_under(parent);
        if let Some(known) = self.child(parent, hash) {
            return Some(known);
        }
        let known = self.code_indexes.get(&raw.code).copied();
        let code = if known.is_some() || raw == RawFrame::CUT { raw.code } else { vm.vet(raw.code)? };
        let hash = RawFrame { code, ..raw }.hash_under(parent);
        if let Some(known) = self.child(parent, hash) {
            return Some(known);
        }
        let index = known.or_else(|| self.code_indexes.get(&code).copied()).unwrap_or_else(|| {
            self.unnamed.push(self.codes.len() as u32);
            self.add_code(code)
        });
        Some(self.add_path(hash, parent, index, if raw == RawFrame::CUT { 0 } else { vm.line(code, raw.counter) }))
    }

    fn add_code(&mut self, code: Code) -> u32 {
        self.code_indexes.insert(code, self.codes.len() as u32);
        self.codes.push((code, None));
        self.codes.len() as u32 - 1
    }

    fn add_path(&mut self, hash: u64, parent: Path, code: u32, line: u32) -> Path {
        self.nodes.push(Node { parent, code, line, resolved: None });
        self.steps.push(hash);
        let path = Path(self.nodes.len() as u32);
        if path.0 != parent.0 + 1 {
            self.branches.insert(hash, path);
        }
        path
    }

    fn child(&self, parent: Path, hash: u64) -> Option<Path> {
        let follows = self.steps.get(parent.0 as usize) == Some(&hash);
        if follows { Some(Path(parent.0 + 1)) } else { self.branches.get(&hash).copied() }
    }

    fn name(&mut self, index: u32, frame: Frame, events: &mut EventBuffer) {
        let number = (!self.scope.is_own(&frame)).then_some(self.frame_count);
        self.codes[index as usize].1 = Some(Named {
            number,
            keys: FrameKeys::of(&frame, &self.named_targets),
            is_in_c: frame.file.is_empty() || frame.file.starts_with("<internal:"),
            synchronizes: frame.synchronizes(),
            sends: ["#write", "#syswrite", "#<<", "#send", "#flush"].iter().any(|name| frame.name.ends_with(name)),
        });
        if number.is_some() {
            events.push(&Event::Frame(frame));
            self.frame_count += 1;
        }
    }

    fn resolved(&self, path: Path) -> Option<Resolved> {
        self.outwards(path).next().map_or(Some(Resolved::default()), |(_, node)| node.resolved)
    }

    fn outwards(&self, path: Path) -> impl Iterator<Item = (Path, &Node)> {
        let at = |path: Path| Some((path, self.nodes.get((path.0 as usize).checked_sub(1)?)?));
        successors(at(path), move |(_, node)| at(node.parent))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key_of;

    const FRAMES: [(&str, &str); 4] = [
        ("Shop#buy", "/app/shop.rb"),
        ("ERB#result", "/lib/erb.rb"),
        ("Thread::Mutex#lock", ""),
        ("Shop#price", "/app/shop.rb"),
    ];

    /// A code's body is one more than its place in `FRAMES`. Its method is a passing object, and its counter its line.
    struct Vm;

    impl Inspector for Vm {
        fn vet(&mut self, code: Code) -> Option<Code> {
            (code.body <= FRAMES.len() as u64).then_some(Code { method: 0, ..code })
        }

        fn line(&self, _: Code, counter: u64) -> u32 {
            counter as u32
        }
    }

    fn table() -> StackTable {
        StackTable::new(Scope { roots: vec!["/app".into()], ..Scope::default() }, Vec::new())
    }

    /// Also returns how many events it took.
    fn enter(table: &mut StackTable, frames: &[(u64, u64)], method: u64) -> (Path, Resolved, usize) {
        let mut events = EventBuffer::default();
        let raw: Vec<_> =
            frames.iter().map(|&(body, counter)| RawFrame { code: Code { body, method }, counter }).collect();
        let path = table.enter(0, &raw, &mut Vm);
        assert_eq!(table.has_unnamed(), table.resolve(path, &mut events).is_none());
        let describe = |code: Code| {
            let (name, file) = FRAMES[code.body as usize - 1];
            Frame { name: name.into(), file: file.into(), ..Frame::default() }
        };
        table.name_all(describe, &mut events);
        (path, table.resolve(path, &mut events).unwrap(), Event::decode(events.bytes()).count())
    }

    #[test]
    fn frames_and_stacks_are_announced_once_whatever_passes_through_them() {
        let mut table = table();
        let (_, first, events) = enter(&mut table, &[(1, 12), (2, 5)], 0);
        assert_eq!((events, first.site), (3, Site { key: key_of(b"/app/shop.rb"), line: 12 }));
        assert_eq!(enter(&mut table, &[(1, 13)], 0).2, 1);
        let (_, again, events) = enter(&mut table, &[(1, 12), (2, 5)], 88);
        assert_eq!((again.stack, events), (first.stack, 0));
    }

    #[test]
    fn a_stack_ends_before_a_frame_that_cannot_be_trusted() {
        let mut table = table();
        assert_eq!(enter(&mut table, &[(1, 12), (99, 5), (4, 1)], 0).0, enter(&mut table, &[(1, 12)], 0).0);
    }

    #[test]
    fn a_query_is_a_frame_on_top() {
        let (mut table, mut events) = (table(), EventBuffer::default());
        let (path, query) = (enter(&mut table, &[(1, 12)], 0).0, table.query("SELECT ?"));
        let inside = table.in_query(path, query, &mut events);
        assert_eq!(table.resolve(inside, &mut events).unwrap().site.line, 12);
        let matcher = Target::Query { name: "SELECT ?".into(), is_pattern: false }.matcher();
        assert_eq!([inside, path].map(|path| table.matches(path, &matcher, State::OutsideWait)), [true, false]);
    }

    #[test]
    fn every_path_keeps_a_number_of_its_own() {
        let (mut table, mut random, mut numbers) = (table(), fastrand::Rng::with_seed(1), FxHashMap::default());
        for _ in 0..5000 {
            let path: Vec<_> =
                (0..random.usize(..7)).map(|_| ([1, 4][random.usize(..2)], random.u64(30..33))).collect();
            let stack = enter(&mut table, &path, 0).1.stack;
            assert_eq!(*numbers.entry(path).or_insert(stack), stack);
        }
        assert_eq!(numbers.values().collect::<rustc_hash::FxHashSet<_>>().len(), numbers.len());
    }
}
