//! Numbers frames and stacks, announcing each once, when an event first needs it.

use rustc_hash::FxHashMap;

use crate::model::scope::Scope;
use crate::model::{CUT_FRAME, DEEPEST_STACK, Frame, FrameKeys, Matcher, Site, State, Target};
use crate::wire::event::{Event, EventBuffer};

/// A stack in the tree. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(u32);

pub struct Named {
    pub frame: Frame,
    /// The profiler's own frames are in no stack.
    pub is_own: bool,
    pub synchronizes: bool,
    pub sends: bool,
    keys: FrameKeys,
    number: Option<u32>,
}

impl Named {
    pub fn is_in_c(&self) -> bool {
        self.frame.file.is_empty() || self.frame.file.starts_with("<internal:")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Edge {
    parent: Path,
    frame: u32,
    line: u32,
}

#[derive(Default)]
pub struct Tree {
    scope: Scope,
    named_targets: Vec<Target>,
    frames: Vec<Named>,
    frame_places: FxHashMap<Frame, u32>,
    /// For each path from 1: how it was reached, and its number in the recording, or 0.
    nodes: Vec<(Edge, u32)>,
    /// Most nodes follow their parents, and need no entry here. So a walk reads memory in order, where
    /// a large application's map would miss the cache at each frame.
    branches: FxHashMap<Edge, Path>,
    frame_count: u32,
    pub stack_count: u32,
}

impl Tree {
    pub fn new(scope: Scope, named_targets: Vec<Target>) -> Self {
        Self { scope, named_targets, ..Self::default() }
    }

    /// For a frame as the VM has it.
    pub fn place(&mut self, frame: Frame) -> u32 {
        self.intern(self.scope.place(frame))
    }

    pub fn intern(&mut self, frame: Frame) -> u32 {
        *self.frame_places.entry(frame).or_insert_with_key(|frame| {
            self.frames.push(Named {
                is_own: self.scope.is_own(frame),
                synchronizes: frame.synchronizes(),
                sends: frame.sends(),
                keys: FrameKeys::of(frame, &self.named_targets),
                number: None,
                frame: frame.clone(),
            });
            self.frames.len() as u32 - 1
        })
    }

    pub fn frame(&self, place: u32) -> &Named {
        &self.frames[place as usize]
    }

    #[inline]
    pub fn child(&mut self, parent: Path, frame: u32, line: u32) -> Path {
        let edge = Edge { parent, frame, line };
        if self.nodes.get(parent.0 as usize).is_some_and(|next| next.0 == edge) {
            return Path(parent.0 + 1);
        }
        let next = Path(self.nodes.len() as u32 + 1);
        let path = if next.0 == parent.0 + 1 { next } else { *self.branches.entry(edge).or_insert(next) };
        self.nodes.extend((path == next).then_some((edge, 0)));
        path
    }

    pub fn top(&self, path: Path) -> Option<&Named> {
        self.outwards(path).next().map(|edge| self.frame(edge.frame))
    }

    /// Whether they differ at most in the line of their top frames.
    pub fn is_same_call(&self, one: Path, other: Path) -> bool {
        let call = |path| self.outwards(path).next().map(|edge| (edge.parent, edge.frame));
        call(one) == call(other)
    }

    /// The innermost application line.
    pub fn site(&self, path: Path) -> Site {
        self.outwards(path).find_map(|edge| self.frame(edge.frame).keys.site(edge.line)).unwrap_or_default()
    }

    pub fn matches(&self, path: Path, matcher: &Matcher, state: State) -> bool {
        matcher.matches(state, self.outwards(path).map(|edge| (&self.frame(edge.frame).keys, edge.line)))
    }

    /// Its number in the recording.
    pub fn announce(&mut self, path: Path, events: &mut EventBuffer) -> u32 {
        let (mut new, mut at) = (Vec::new(), path);
        while let Some((edge, 0)) = self.node(at) {
            new.push(std::mem::replace(&mut at, edge.parent));
        }
        let parent = self.node(at).map_or(0, |(_, number)| number);
        if new.is_empty() {
            return parent;
        }
        let mut frames = Vec::with_capacity(new.len());
        for path in new.into_iter().rev() {
            self.stack_count += 1;
            let (edge, number) = &mut self.nodes[path.0 as usize - 1];
            *number = self.stack_count;
            let Edge { frame, line, .. } = *edge;
            frames.push((self.announce_frame(frame, events), line));
        }
        events.push(&Event::Stacks { parent, frames });
        self.stack_count
    }

    pub fn size(&self) -> usize {
        self.nodes.len() + 4 * self.frames.len()
    }

    /// No path or place means anything any more. Returns the frames, by their old places.
    pub fn forget(&mut self, events: &mut EventBuffer) -> Vec<Named> {
        events.push(&Event::Forgotten);
        self.frame_places.clear();
        self.nodes.clear();
        self.branches.clear();
        std::mem::take(&mut self.frames)
    }

    fn announce_frame(&mut self, place: u32, events: &mut EventBuffer) -> u32 {
        let Named { frame, number, .. } = &mut self.frames[place as usize];
        *number.get_or_insert_with(|| {
            if frame.name == CUT_FRAME {
                events.push(&Event::Warning(&format!(
                    "Stacks over {DEEPEST_STACK} frames deep lost their outermost frames, and start at {CUT_FRAME}."
                )));
            }
            events.push(&Event::Frame(frame.clone()));
            self.frame_count += 1;
            self.frame_count - 1
        })
    }

    fn node(&self, path: Path) -> Option<(Edge, u32)> {
        self.nodes.get((path.0 as usize).checked_sub(1)?).copied()
    }

    fn outwards(&self, path: Path) -> impl Iterator<Item = Edge> {
        std::iter::successors(self.node(path), |(edge, _)| self.node(edge.parent)).map(|(edge, _)| edge)
    }
}
