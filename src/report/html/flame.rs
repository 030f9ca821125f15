//! The call tree for a flame graph: columns, with parents before their children.

use serde_json::{Value, json};

use crate::analysis::tree::{Tree, Visit};

/// The smallest paths are left out past this. Their time stays in their callers.
const MOST_NODES: usize = 100_000;

/// `shape` chooses the paths. In a diff it is the sum of `tree` and `before`.
pub fn data(shape: &Tree, tree: &Tree, before: Option<&Tree>) -> Value {
    let above = shape.threshold(MOST_NODES).max(0);
    let (mut parents, mut frames, mut ids, mut open) = (Vec::new(), Vec::new(), Vec::new(), vec![-1]);
    shape.walk(above, |visit| match visit {
        Visit::Enter(id, node) => {
            parents.extend(open.last().copied());
            open.push(ids.len() as i64);
            frames.push(node.frame.0);
            ids.push(id);
        }
        Visit::Leave(_) => drop(open.pop()),
    });
    let totals = |tree: &Tree| ids.iter().map(|id| tree.total(*id).weight).collect::<Vec<_>>();
    json!({
        "parents": parents, "frames": frames, "totals": totals(tree), "before": before.map(totals),
        "whole": tree.whole().weight, "wholeBefore": before.map(|tree| tree.whole().weight),
        "pruned": if above > 0 { shape.path_count() - ids.len() } else { 0 }, "prunedUpTo": above,
    })
}
