//! Interned frames, and stacks as paths through a tree of them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// `Owner#name`, `Owner.name`, or a label such as `block in <main>`.
    pub name: String,
    /// Empty for C methods.
    pub file: String,
    pub line: u32,
    /// Whether it is application code.
    pub in_scope: bool,
}

impl Frame {
    pub fn is_method(&self) -> bool {
        self.name.contains(['#', '.'])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u32);

impl StackId {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: StackId,
    pub frame: FrameId,
    /// The line that the frame was at, or 0 if unknown.
    pub line: u32,
}

/// A parent always has a lower id than its children.
#[derive(Default)]
pub struct Stacks {
    frames: Vec<Frame>,
    frame_ids: FxHashMap<Frame, FrameId>,
    nodes: Vec<Node>,
    node_ids: FxHashMap<Node, StackId>,
}

impl Stacks {
    pub fn intern_frame(&mut self, frame: Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(frame.clone());
            FrameId(self.frames.len() as u32 - 1)
        })
    }

    pub fn intern(&mut self, node: Node) -> StackId {
        *self.node_ids.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            StackId(self.nodes.len() as u32)
        })
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    pub fn node(&self, id: StackId) -> Option<&Node> {
        self.nodes.get(id.0.checked_sub(1)? as usize)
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
