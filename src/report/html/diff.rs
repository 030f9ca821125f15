//! Two recordings' changes and call paths, for each request where the headline is.

use serde_json::{Value, json};

use crate::analysis::diff::{Change, Diff, Overlay};
use crate::analysis::tree::Visit;
use crate::analysis::units::Index;
use crate::model::{Frame, FrameId, State};
use crate::store::load::Recording;

const MOST_ROWS: usize = 100_000;

pub fn data(recordings: [&Recording; 2], diff: &Diff, overlay: &Overlay) -> Value {
    let [old, new] = recordings.map(|it| &it.header.command);
    let each = diff.per_request.as_ref();
    let in_requests = each.map(|_| Overlay::of(recordings.map(work_of_requests).each_ref()));
    let (overlay, changes) = (in_requests.as_ref().unwrap_or(overlay), each.map_or(&diff.changes, |it| &it.changes));
    let frame = |(id, frame): (u32, &Frame)| json!([frame.name, overlay.files.get(&FrameId(id)), 0, 0]);
    json!({
        "kind": "diff", "of": diff.of, "command": if old == new { new.clone() } else { format!("{old} → {new}") },
        "warnings": diff.warnings, "whole": diff.whole, "changes": &changes[..changes.len().min(MOST_ROWS)],
        "each": each.map(|it| &it.whole), "paths": joined_paths(overlay, each.map(|it| &it.whole)),
        "frames": (0..).zip(overlay.stacks.frames()).map(frame).collect::<Value>(),
    })
}

/// Queueing for the GVL is left out, as it is from the headline.
fn work_of_requests(Recording { header, profile, .. }: &Recording) -> Recording {
    let (mut work, index) = (Recording::default(), Index::of(profile));
    (work.header, work.profile) = (header.clone(), profile.clone());
    work.profile.samples.retain(|it| it.state != State::GvlWait && index.unit_at(it.thread, it.middle()).is_some());
    work
}

/// Node 0 is the root. The smallest paths are left out, and their time stays in their callers.
fn joined_paths(overlay: &Overlay, each: Option<&Change>) -> Value {
    let (sum, trees) = (overlay.sum(), overlay.trees());
    let above = sum.threshold(MOST_ROWS).max(0);
    let (mut parents, mut frames, mut ids, mut open) = (vec![0], vec![0], vec![Default::default()], vec![0]);
    sum.walk(above, |visit| match visit {
        Visit::Enter(id, node) => {
            parents.extend(open.last().copied());
            open.push(ids.len());
            frames.push(node.frame.0);
            ids.push(id);
        }
        Visit::Leave(_) => drop(open.pop()),
    });
    let scale = |side: usize| {
        each.map_or(1.0, |it| [it.before_ns, it.after_ns][side] as f64 / trees[side].whole().weight.max(1) as f64)
    };
    let [before, after] = [0, 1].map(|side| {
        ids.iter().map(|id| (trees[side].total(*id).weight as f64 * scale(side)).round() as i64).collect::<Vec<_>>()
    });
    let pruned = above as f64 * scale(0).max(scale(1));
    json!({"parents": parents, "frames": frames, "before": before, "after": after, "prunedUpTo": pruned})
}
