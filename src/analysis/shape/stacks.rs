//! Rebuilds stacks with frames folded, hidden or added.

use rustc_hash::FxHashMap;

use super::{GC_FRAME, GVL_FRAME, NO_FRAME, Patterns, Shape};
use crate::model::naming::{gem_of, short_path};
use crate::model::{CUT_FRAME, Frame, FrameId, Kind, Node, Profile, Sample, StackId, Stacks, State};
use crate::wire::record::Header;
use crate::words::count;
use crate::{Error, Result};

/// Each group has its own copy of the paths that it shares with others.
const MOST_ADDED_PATHS: usize = 3_000_000;

/// A thread, tags and a state.
type Owner = (u32, u32, State);

/// What becomes of an old stack.
#[derive(Clone, Copy, Default)]
struct Fate {
    /// Its innermost frame that stays, as an old stack.
    kept: StackId,
    is_in_focus: bool,
    is_under_application: bool,
    /// Nothing above it stays.
    is_root: bool,
    /// Its innermost frame that has a file.
    in_file: Option<FrameId>,
}

pub(super) struct Reshaper<'a> {
    shape: &'a Shape,
    header: &'a Header,
    fates: Vec<Fate>,
    /// The new stack for an old one, under each group's root.
    copies: FxHashMap<(StackId, StackId), StackId>,
    roots: FxHashMap<(Owner, Option<FrameId>), StackId>,
    moves_frames: bool,
}

impl<'a> Reshaper<'a> {
    pub fn new(shape: &'a Shape, header: &'a Header, stacks: &Stacks, focus: &Patterns, hide: &Patterns) -> Self {
        let matches: Vec<_> = (stacks.frames().iter())
            .map(|frame| [focus, hide].map(|patterns| patterns.find(&[&frame.name, &frame.file])))
            .collect();
        let at_root = Fate { is_in_focus: shape.focus.is_empty(), ..Fate::default() };
        let fates = stacks.derive(at_root, |parent, id, node| {
            let (frame, [focused, hidden]) = (stacks.frame(node.frame), matches[node.frame.0 as usize]);
            // Library code that nothing of the application's called has nothing to be folded into.
            let is_kept_anyway = frame.in_scope || frame.is_query() || frame.name == CUT_FRAME;
            let is_folded = shape.fold && !is_kept_anyway && parent.is_under_application;
            Fate {
                kept: if hidden || is_folded { parent.kept } else { id },
                is_in_focus: parent.is_in_focus || focused,
                is_under_application: parent.is_under_application || frame.in_scope,
                is_root: shape.fold && frame.in_scope && !parent.is_under_application,
                in_file: if frame.file.starts_with('/') || frame.in_scope { Some(node.frame) } else { parent.in_file },
            }
        });
        let moves_frames = shape.fold || !shape.hide.is_empty() || shape.group_by.is_some();
        Self { shape, header, fates, copies: FxHashMap::default(), roots: FxHashMap::default(), moves_frames }
    }

    /// Stacks are only added, so ids held elsewhere stay valid.
    pub fn apply(mut self, profile: &mut Profile, idle: &mut Vec<Sample>) -> Result<()> {
        let (mut samples, mut allocations) =
            (std::mem::take(&mut profile.samples), std::mem::take(&mut profile.allocations));
        samples.retain(|sample| self.fates[sample.stack.index()].is_in_focus);
        allocations.retain(|allocation| self.fates[allocation.stack.index()].is_in_focus);
        if self.shape.keeps_idle_stacks {
            idle.retain(|sample| self.fates[sample.stack.index()].is_in_focus);
        } else {
            idle.iter_mut().for_each(|sample| sample.stack = StackId::EMPTY);
        }
        for sample in samples.iter_mut().chain(idle.iter_mut().filter(|_| self.shape.keeps_idle_stacks)) {
            if self.header.kind == Kind::Trace && self.fates[sample.stack.index()].kept != sample.stack {
                sample.count = 0;
            }
            sample.stack = self.rebuild(profile, sample.stack, (sample.thread, sample.tags, sample.state))?;
            if sample.state == State::Collecting {
                sample.stack = under(&mut profile.stacks, sample.stack, GC_FRAME);
            } else if sample.state == State::GvlWait {
                sample.stack = under(&mut profile.stacks, sample.stack, GVL_FRAME);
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

    fn rebuild(&mut self, profile: &mut Profile, old: StackId, owner: Owner) -> Result<StackId> {
        if !self.moves_frames {
            return Ok(old);
        }
        if self.copies.len() > self.fates.len() + MOST_ADDED_PATHS {
            return Err(Error::TooLarge(format!(
                "--group-by would add over {} call paths: narrow them with --fold, --thread, --tag or --to",
                count(MOST_ADDED_PATHS as u64)
            )));
        }
        let root = self.root(profile, owner, self.fates[old.index()].in_file);
        let (mut missing, mut at) = (Vec::new(), self.fates[old.index()].kept);
        let mut new = loop {
            match (self.copies.get(&(root, at)), profile.stacks.node(at)) {
                (Some(&copy), _) => break copy,
                (None, None) => break root,
                (None, Some(&node)) => {
                    missing.push((at, node));
                    at = if self.fates[at.index()].is_root {
                        StackId::EMPTY
                    } else {
                        self.fates[node.parent.index()].kept
                    };
                }
            }
        };
        for (old, node) in missing.into_iter().rev() {
            new = profile.stacks.intern(Node { parent: new, ..node });
            self.copies.insert((root, old), new);
        }
        Ok(new)
    }

    fn root(
        &mut self,
        profile: &mut Profile,
        owner @ (thread, tags, state): Owner,
        in_file: Option<FrameId>,
    ) -> StackId {
        let Some(key) = &self.shape.group_by else { return StackId::EMPTY };
        let in_file = in_file.filter(|_| ["gem", "file"].contains(&key.as_str()));
        *self.roots.entry((owner, in_file)).or_insert_with(|| {
            let thread = &profile.threads[thread as usize];
            let tag = profile.tags_of(tags).iter().find(|(name, _)| name == key).map(|(_, value)| value.clone());
            let frame = in_file.map(|frame| profile.stacks.frame(frame));
            let path = frame.map_or("(none)", |frame| short_path(&frame.file, &self.header.directory));
            let value = tag.unwrap_or_else(|| match key.as_str() {
                "thread" => thread.name.clone(),
                "process" => thread.pid.to_string(),
                "state" => state.key().into(),
                "file" => path.into(),
                "gem" => frame.map_or("(none)", |frame| gem_of(frame, &self.header.directory)).into(),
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
