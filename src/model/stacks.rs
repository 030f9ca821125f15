//! Interned frames, and stacks as paths through a tree of them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// Deeper stacks lose their outermost frames.
pub const DEEPEST_STACK: usize = 2048;
pub const CUT_FRAME: &str = "(outer frames cut)";
/// The file of the frame that stands for a named section of a trace.
pub const SECTION_FILE: &str = "(section)";

/// The file of the frame that stands for a query, whose name is its fingerprint.
pub const QUERY_FILE: &str = "(query)";

/// A section's name starts with one of these words.
const SECTION_KINDS: [&str; 5] = ["task", "initializer", "factory", "host", "association"];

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// `Owner#name`, `Owner.name`, a template's path, or a label such as `block in <main>`.
    pub name: String,
    /// Empty for C methods.
    pub file: String,
    pub line: u32,
    /// Whether it is application code.
    pub in_scope: bool,
}

impl Frame {
    /// One that stands for something other than code.
    pub fn synthetic(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// One that stands for a part of a framework's work. `kind` is one of `SECTION_KINDS`.
    pub fn section(kind: &str, name: &str, file: &str, line: Option<u32>) -> Self {
        let name = [kind, " ", name.char_indices().nth(200).map_or(name, |(end, _)| &name[..end])].concat();
        Self { name, file: file.into(), line: line.unwrap_or(0), in_scope: false }
    }

    /// Its kind and its own name, if it is a section.
    pub fn as_section(&self) -> Option<(&str, &str)> {
        self.name.split_once(' ').filter(|(kind, _)| SECTION_KINDS.contains(kind) && !self.is_query())
    }

    pub fn is_method(&self) -> bool {
        let is_label = self.name.starts_with('<') || self.is_block() || self.is_query() || self.is_template();
        self.name.contains(['#', '.']) && !is_label && self.as_section().is_none()
    }

    /// Whether it is the top level of a file, while that loads.
    pub fn is_top_level(&self) -> bool {
        self.name.starts_with("<top ") || self.name == "<main>"
    }

    /// Whether it is written in Ruby, in a file that can be opened.
    pub fn has_source(&self) -> bool {
        self.file.starts_with('/') || self.in_scope
    }

    /// `A::B` and `c`, for `A::B#c` or a block in it.
    pub fn owner_and_method(&self) -> (&str, &str) {
        split_block(&self.name).1.rsplit_once(['#', '.']).unwrap_or_default()
    }

    /// `A#b`, for that method or a block in it.
    pub fn without_block(&self) -> &str {
        split_block(&self.name).1
    }

    pub fn is_block(&self) -> bool {
        ["block ", "rescue ", "ensure "].iter().any(|start| self.name.starts_with(start))
    }

    /// Whether it calls its block once for each of a number of things.
    pub fn iterates(&self) -> bool {
        const OF_NUMBERS: [&str; 4] = ["times", "upto", "downto", "step"];
        const OF_LISTS: [&str; 8] = ["map", "collect", "flat_map", "filter_map", "select", "reject", "sum", "inject"];
        let method = self.owner_and_method().1;
        method.starts_with("each") || OF_NUMBERS.contains(&method) || OF_LISTS.contains(&method)
    }

    pub fn is_query(&self) -> bool {
        self.file == QUERY_FILE
    }

    pub fn is_template(&self) -> bool {
        !self.is_query() && self.as_section().is_none() && self.name.contains('.') && self.file.ends_with(&self.name)
    }

    /// `lock` or `pool`, if it holds one around its block.
    pub fn holds(&self) -> Option<&'static str> {
        match self.name.rsplit_once('#').filter(|_| !self.is_block())? {
            (owner, "with" | "with_connection" | "hold") if owner.contains("Pool") => Some("pool"),
            (_, "synchronize" | "mon_synchronize") => Some("lock"),
            _ => None,
        }
    }

    /// Whether a wait in it only hands data over.
    pub fn sends(&self) -> bool {
        let method = self.name.rsplit_once('#').map_or("", |(_, method)| method);
        ["write", "syswrite", "write_nonblock", "<<", "send", "sendmsg", "flush", "puts", "print"].contains(&method)
    }

    /// Whether a wait in it is for data to come.
    pub fn receives(&self) -> bool {
        let method = self.name.rsplit_once(['#', '.']).map_or("", |(_, method)| method).trim_start_matches("sys");
        ["read", "get", "recv", "each", "wait", "select", "eof"].iter().any(|start| method.starts_with(start))
            && ["IO", "Socket", "Kernel#select"].iter().any(|owner| self.name.contains(owner))
    }

    /// Whether a wait in it is for a lock, a queue or another thread.
    pub fn synchronizes(&self) -> bool {
        SYNCHRONIZERS.iter().any(|prefix| self.name.starts_with(prefix))
    }
}

/// `("block in ", "A#b")`, or `("", "A#b")`.
pub fn split_block(name: &str) -> (&str, &str) {
    let is_nested = ["block ", "rescue ", "ensure "].iter().any(|start| name.starts_with(start));
    let mut end = name.find(" in ").filter(|_| is_nested).map_or(0, |at| at + 4);
    if end > 0 {
        end += split_block(&name[end..]).0.len();
    }
    name.split_at(end)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

impl StackId {
    pub const EMPTY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: StackId,
    pub frame: FrameId,
    /// The line that the frame was at, or 0 if unknown.
    pub line: u32,
}

/// A parent always has a lower id than its children.
#[derive(Clone, Default)]
pub struct Stacks {
    frames: Vec<Frame>,
    frame_ids: FxHashMap<Frame, FrameId>,
    nodes: Vec<Node>,
    /// Most stacks have one child or none, so only later children are hashed.
    first_children: Vec<StackId>,
    later_children: FxHashMap<Node, StackId>,
}

impl Stacks {
    pub fn intern_frame(&mut self, frame: Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            FrameId(self.frames.len() as u32 - 1)
        })
    }

    pub fn intern(&mut self, node: Node) -> StackId {
        let new = StackId(self.nodes.len() as u32 + 1);
        self.first_children.resize(self.id_count(), StackId::EMPTY);
        let id = match self.first_children[node.parent.index()] {
            StackId::EMPTY => (self.first_children[node.parent.index()] = new, new).1,
            first if self.node(first) == Some(&node) => first,
            _ => *self.later_children.entry(node).or_insert(new),
        };
        self.nodes.extend((id == new).then_some(node));
        id
    }

    /// What `judge` makes of each frame, for a walk that would otherwise ask again and again.
    pub fn per_frame<'a, T: Copy>(&'a self, judge: impl FnMut(&'a Frame) -> T) -> impl Fn(&Node) -> T {
        let values: Vec<_> = self.frames.iter().map(judge).collect();
        move |node| values[node.frame.0 as usize]
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    pub fn node(&self, id: StackId) -> Option<&Node> {
        self.nodes.get(id.0.checked_sub(1)? as usize)
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// Parents come before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (StackId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (StackId(index as u32 + 1), node))
    }

    /// One more than the highest id.
    pub fn id_count(&self) -> usize {
        self.nodes.len() + 1
    }

    /// For each stack, what `step` makes of its parent's value and its own node.
    pub fn derive<T: Copy>(&self, at_root: T, mut step: impl FnMut(T, StackId, &Node) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.id_count());
        values.push(at_root);
        for (id, node) in self.nodes() {
            values.push(step(values[node.parent.index()], id, node));
        }
        values
    }

    /// The same stacks without their lines, and the new id of each.
    pub fn by_method(&self) -> (Self, Vec<StackId>) {
        let mut merged = Self { frames: self.frames.clone(), ..Self::default() };
        let ids =
            self.derive(StackId::EMPTY, |parent, _, node| merged.intern(Node { parent, frame: node.frame, line: 0 }));
        (merged, ids)
    }

    /// For each stack, its place in a walk that finishes one callee before it starts the next.
    pub fn depth_first_order(&self) -> Vec<u32> {
        let mut sizes = vec![1; self.id_count()];
        self.nodes().rev().for_each(|(id, node)| sizes[node.parent.index()] += sizes[id.index()]);
        let mut taken = vec![1; self.id_count()];
        self.derive(0, |parent, id, node| {
            taken[node.parent.index()] += sizes[id.index()];
            parent + taken[node.parent.index()] - sizes[id.index()]
        })
    }

    /// The nodes of a stack, innermost first.
    pub fn walk(&self, id: StackId) -> impl Iterator<Item = &Node> {
        std::iter::successors(self.node(id), |node| self.node(node.parent))
    }

    /// The application lines of a stack, innermost first.
    pub fn sites(&self, id: StackId) -> impl Iterator<Item = &Node> {
        self.walk(id).filter(|node| node.line > 0 && self.frame(node.frame).in_scope)
    }
}
