//! The application's patches of a client library. Every call passes through them, so they say nothing
//! of who waits.

use super::StackId;
use crate::model::{Frame, Stacks};

const CLIENTS: [&str; 12] = [
    "Net::",
    "Redis",
    "Faraday",
    "Excon",
    "HTTP",
    "Dalli",
    "PG::",
    "Mysql2",
    "Trilogy",
    "Aws::",
    "Seahorse::",
    "Logger",
];
/// A patch can go through helpers of its own before it calls the original.
const LONGEST_PATCH: usize = 16;

/// For each stack that passes through a patch, the application's line that called that.
pub fn callers(stacks: &Stacks) -> Vec<StackId> {
    let is_client: Vec<_> = (stacks.frames().iter())
        .map(|frame| !frame.in_scope && CLIENTS.iter().any(|start| frame.name.starts_with(start)))
        .collect();
    let ids = |from: StackId| std::iter::successors(Some(from), |id| Some(stacks.node(*id)?.parent));
    let frame = |id: StackId| stacks.node(id).map(|node| stacks.frame(node.frame));
    stacks.derive(StackId::EMPTY, |above, _, node| {
        let own = stacks.frame(node.frame);
        if own.in_scope {
            return StackId::EMPTY;
        }
        let Some(caller) = frame(node.parent).filter(|it| it.in_scope && is_client[node.frame.0 as usize]) else {
            return above;
        };
        let name = own.owner_and_method().1;
        let is_patch = |frame: &Frame| frame.in_scope && frame.owner_and_method().1 == name;
        if !is_patch(caller) {
            return above;
        }
        let patch = ids(node.parent).take(LONGEST_PATCH).filter(|id| frame(*id).is_some_and(is_patch)).last();
        let mut outside = ids(patch.unwrap_or(node.parent)).skip(1);
        outside.find(|id| frame(*id).is_some_and(|it| it.in_scope)).unwrap_or(above)
    })
}
