//! Rebuilds stacks with frames folded, hidden or added.

use rustc_hash::FxHashMap;

use super::{GC_FRAME, Patterns, Shape};
use crate::model::CUT_FRAME;
use crate::model::{Frame, FrameId, Kind, Node, Profile, StackId, Stacks, State};
use crate::words::count;
use crate::{Error, Result};

const NO_FRAME: &str = "(no Ruby frame)";
/// Each group has its own copy of the paths that it shares with others.
const MOST_ADDED_PATHS: usize = 3_000_000;

/// What becomes of an old stack.
#[derive(Clone, Copy, Default)]
struct Fate {
    /// Its innermost frame that stays, as an old stack.
    kept: StackId,
    is_in_focus: bool,
    is_under_application: bool,
}

pub(super) struct Reshaper<'a> {
    shape: &'a Shape,
    kind: Kind,
    fates: Vec<Fate>,
    /// The new stack for an old one, under each group's root.
    copies: FxHashMap<(StackId, StackId), StackId>,
    roots: FxHashMap<(u32, u32, State), StackId>,
    moves_frames: bool,
}

impl<'a> Reshaper<'a> {
    pub fn new(shape: &'a Shape, kind: Kind, stacks: &Stacks, focus: &Patterns, hide: &Patterns) -> Self {
        let matches: Vec<_> = (stacks.frames().iter())
            .map(|frame| [focus, hide].map(|patterns| patterns.find(&[&frame.name, &frame.file])))
            .collect();
        let at_root = Fate { is_in_focus: shape.focus.is_empty(), ..Fate::default() };
        let fates = stacks.derive(at_root, |parent, id, node| {
            let (frame, [focused, hidden]) = (stacks.frame(node.frame), matches[node.frame.0 as usize]);
            // Library code that nothing of the application's called has nothing to be folded into.
            let is_folded = shape.fold && !frame.in_scope && parent.is_under_application && frame.name != CUT_FRAME;
            Fate {
                kept: if hidden || is_folded { parent.kept } else { id },
                is_in_focus: parent.is_in_focus || focused,
                is_under_application: parent.is_under_application || frame.in_scope,
            }
        });
        let moves_frames = shape.fold || !shape.hide.is_empty() || shape.group_by.is_some();
        Self { shape, kind, fates, copies: FxHashMap::default(), roots: FxHashMap::default(), moves_frames }
    }

    /// Stacks are only added, so ids held elsewhere stay valid.
    pub fn apply(mut self, profile: &mut Profile) -> Result<()> {
        let (mut samples, mut allocations) =
            (std::mem::take(&mut profile.samples), std::mem::take(&mut profile.allocations));
        samples.retain(|sample| self.fates[sample.stack.index()].is_in_focus);
        allocations.retain(|allocation| self.fates[allocation.stack.index()].is_in_focus);
        for sample in &mut samples {
            if self.kind == Kind::Trace && self.fates[sample.stack.index()].kept != sample.stack {
                sample.count = 0;
            }
            sample.stack = self.rebuild(profile, sample.stack, (sample.thread, sample.tags, sample.state))?;
            if sample.state == State::Collecting {
                sample.stack = under(&mut profile.stacks, sample.stack, GC_FRAME);
            } else if sample.stack == StackId::EMPTY {
                sample.stack = under(&mut profile.stacks, StackId::EMPTY, NO_FRAME);
            }
        }
        for allocation in &mut allocations {
            allocation.stack =
                self.rebuild(profile, allocation.stack, (allocation.thread, allocation.tags, State::Running))?;
        }
        (profile.samples, profile.allocations) = (samples, allocations);
        Ok(())
    }

    fn rebuild(&mut self, profile: &mut Profile, old: StackId, owner: (u32, u32, State)) -> Result<StackId> {
        if !self.moves_frames {
            return Ok(old);
        }
        if self.copies.len() > self.fates.len() + MOST_ADDED_PATHS {
            return Err(Error::TooLarge(format!(
                "--group-by would add over {} call paths: narrow them with --fold, --thread, --tag or --to",
                count(MOST_ADDED_PATHS as u64)
            )));
        }
        let root = self.root(profile, owner);
        let (mut missing, mut at) = (Vec::new(), self.fates[old.index()].kept);
        let mut new = loop {
            match (self.copies.get(&(root, at)), profile.stacks.node(at)) {
                (Some(&copy), _) => break copy,
                (None, None) => break root,
                (None, Some(&node)) => {
                    missing.push((at, node));
                    at = self.fates[node.parent.index()].kept;
                }
            }
        };
        for (old, node) in missing.into_iter().rev() {
            new = profile.stacks.intern(Node { parent: new, ..node });
            self.copies.insert((root, old), new);
        }
        Ok(new)
    }

    fn root(&mut self, profile: &mut Profile, owner @ (thread, tags, state): (u32, u32, State)) -> StackId {
        let Some(key) = &self.shape.group_by else { return StackId::EMPTY };
        *self.roots.entry(owner).or_insert_with(|| {
            let thread = &profile.threads[thread as usize];
            let tag = profile.tags_of(tags).iter().find(|(name, _)| name == key).map(|(_, value)| value.clone());
            let value = tag.unwrap_or_else(|| match key.as_str() {
                "thread" => thread.name.clone(),
                "process" => thread.pid.to_string(),
                "state" => state.key().into(),
                _ => "(none)".into(),
            });
            under(&mut profile.stacks, StackId::EMPTY, &format!("{key}={value}"))
        })
    }
}

fn under(stacks: &mut Stacks, parent: StackId, name: &str) -> StackId {
    let frame: FrameId = stacks.intern_frame(Frame::synthetic(name));
    stacks.intern(Node { parent, frame, line: 0 })
}
