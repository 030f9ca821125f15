//! Costs by method, by call from one method to another, and by line. Under recursion, a total
//! counts each moment once.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::tree::{Cost, Tree, Visit};
use crate::Nanos;
use crate::model::{FrameId, Node};

#[derive(Clone, Copy, Debug, Default)]
pub struct Method {
    pub frame: FrameId,
    /// In a trace, its count is the method's calls.
    pub own: Cost,
    pub total: Cost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// `None` for a call from outside all methods.
    pub caller: Option<FrameId>,
    /// The caller's line, or 0 if unknown.
    pub line: u32,
    pub callee: FrameId,
    pub calls: u64,
    /// A call of a method that is running already carries none.
    pub weight: Nanos,
    /// While it was the innermost call of the callee. Over a method's callers, this adds up to its total.
    pub of_callee: Nanos,
    /// While it was made by the innermost call of the caller. With its self time, so does this.
    pub of_caller: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub file: &'a str,
    pub line: u32,
    /// While it was the innermost application line: library and C time below it counts.
    pub own: Cost,
    pub total: Cost,
}

/// Calls `each` for every path, saying whether its method is not yet on the stack.
fn each_path(tree: &Tree, mut each: impl FnMut(&Node, Cost, Cost, bool)) {
    let mut open = vec![0_u32; tree.stacks.frames().len()];
    tree.walk(-1, |visit| match visit {
        Visit::Enter(id, node) => {
            each(node, tree.own(id), tree.total(id), open[node.frame.0 as usize] == 0);
            open[node.frame.0 as usize] += 1;
        }
        Visit::Leave(node) => open[node.frame.0 as usize] -= 1,
    });
}

/// Most self time first.
pub fn methods(tree: &Tree) -> Vec<Method> {
    let mut methods: Vec<Option<Method>> = vec![None; tree.stacks.frames().len()];
    each_path(tree, |node, own, total, is_outermost| {
        let method = methods[node.frame.0 as usize].get_or_insert(Method { frame: node.frame, ..Method::default() });
        method.own += own;
        if is_outermost {
            method.total += total;
        }
    });
    let mut methods: Vec<_> = methods.into_iter().flatten().collect();
    methods.sort_by_key(|method| Reverse((method.own.weight, method.total.weight)));
    methods
}

/// By caller, then dearest first. Without `by_line`, all calls from one method are one edge.
pub fn edges(tree: &Tree, by_line: bool) -> Vec<Edge> {
    let mut edges = Vec::<Edge>::new();
    // The edge into each open path, and for each frame the depths at which it is open.
    let (mut open, mut depths) = (Vec::<usize>::new(), vec![Vec::<usize>::new(); tree.stacks.frames().len()]);
    tree.walk(-1, |visit| match visit {
        Visit::Enter(id, node) => {
            let (caller, total, depths) =
                (tree.stacks.node(node.parent), tree.total(id).weight, &mut depths[node.frame.0 as usize]);
            open.push(edges.len());
            edges.push(Edge {
                caller: caller.map(|caller| caller.frame),
                line: caller.filter(|_| by_line).map_or(0, |caller| caller.line),
                callee: node.frame,
                calls: tree.own(id).count,
                weight: if depths.is_empty() { total } else { 0 },
                of_callee: total,
                of_caller: total,
            });
            if let Some(&outer) = depths.last() {
                edges[open[outer]].of_callee -= total;
                edges[open[outer + 1]].of_caller -= total;
            }
            depths.push(open.len() - 1);
        }
        Visit::Leave(node) => drop((open.pop(), depths[node.frame.0 as usize].pop())),
    });
    let ends = |edge: &Edge| (edge.caller, edge.callee, edge.line);
    edges.sort_unstable_by_key(ends);
    edges.dedup_by(|next, kept| {
        let is_same = ends(next) == ends(kept);
        if is_same {
            (kept.calls, kept.weight) = (kept.calls.saturating_add(next.calls), kept.weight + next.weight);
            (kept.of_callee, kept.of_caller) = (kept.of_callee + next.of_callee, kept.of_caller + next.of_caller);
        }
        is_same
    });
    edges.sort_by_key(|edge| (edge.caller, Reverse(edge.weight)));
    edges
}

/// The application's lines, most self time first. A trace knows only each method's first line.
pub fn lines<'a>(tree: &Tree<'a>, is_trace: bool) -> Vec<Line<'a>> {
    let mut files = FxHashMap::default();
    let file_numbers: Vec<_> = (tree.stacks.frames().iter().enumerate())
        .map(|(index, frame)| *files.entry(frame.file.as_str()).or_insert(index))
        .collect();
    let (mut indexes, mut lines) = (FxHashMap::default(), Vec::<(Line, u32)>::new());
    // For each open path: its own line if it is the application's, and the innermost one that is.
    let mut open: Vec<(Option<usize>, Option<usize>)> = Vec::new();
    tree.walk(-1, |visit| match visit {
        Visit::Enter(id, node) => {
            let frame = tree.stacks.frame(node.frame);
            let line = if is_trace { frame.line } else { node.line };
            let own = (frame.in_scope && line > 0).then(|| {
                *indexes.entry((file_numbers[node.frame.0 as usize], line)).or_insert_with(|| {
                    lines.push((Line { file: &frame.file, line, own: Cost::default(), total: Cost::default() }, 0));
                    lines.len() - 1
                })
            });
            if let Some((line, depth)) = own.map(|index| &mut lines[index]) {
                line.total += if *depth == 0 { tree.total(id) } else { Cost::default() };
                *depth += 1;
            }
            let innermost = own.or(open.last().and_then(|parent| parent.1));
            innermost.into_iter().for_each(|index| lines[index].0.own += tree.own(id));
            open.push((own, innermost));
        }
        Visit::Leave(_) => open.pop().and_then(|it| it.0).into_iter().for_each(|index| lines[index].1 -= 1),
    });
    let mut lines: Vec<_> = lines.into_iter().map(|(line, _)| line).collect();
    lines.sort_by_key(|line| Reverse((line.own.weight - line.own.queued, line.total.weight)));
    lines
}
