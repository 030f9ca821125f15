//! Who calls whom: each method's callers and callees, and the call tree.

use std::cmp::Reverse;
use std::io::Result;

use rustc_hash::FxHashMap;

use super::page::{Page, Style, percent};
use crate::Nanos;
use crate::analysis::totals;
use crate::analysis::tree::{Tree, Visit};
use crate::model::{FrameId, Kind};
use crate::store::load::Recording;
use crate::words::{count, counted};

const MOST_NEIGHBOURS: usize = 10;
const DEFAULT_PATHS: usize = 100;
/// Past this depth, a number stands in for the indentation.
const DEEPEST_INDENT: usize = 30;

fn calls(recording: &Recording, calls: u64) -> String {
    if recording.header.kind == Kind::Trace && calls > 0 { count(calls) } else { String::new() }
}

fn calls_heading(recording: &Recording) -> &'static str {
    if recording.header.kind == Kind::Trace { "Calls" } else { "" }
}

pub fn write_callers(recording: &Recording, tree: &Tree, page: &mut Page) -> Result<()> {
    let (mut methods, edges) = (totals::methods(tree), totals::edges(tree, false));
    page.title("Callers and callees", recording, &counted(methods.len() as u64, "method"))?;
    methods.sort_by_key(|method| Reverse(method.total.weight));
    let mut neighbours = FxHashMap::<FrameId, [Vec<(Nanos, FrameId, u64)>; 2]>::default();
    for (caller, edge) in edges.iter().filter_map(|edge| Some((edge.caller?, edge))) {
        neighbours.entry(edge.callee).or_default()[0].push((edge.of_callee, caller, edge.calls));
        neighbours.entry(caller).or_default()[1].push((edge.of_caller, edge.callee, edge.calls));
    }
    let mut rows = Vec::new();
    for method in methods.iter().take(page.rows()) {
        let row = |style, weight, own: String, count, text| {
            (style, vec![percent(weight, tree.whole().weight), page.amount(weight), own, calls(recording, count), text])
        };
        let name = page.frame(tree.stacks.frame(method.frame));
        rows.extend([
            (Style::Plain, Vec::new()),
            row(Style::Strong, method.total.weight, page.amount(method.own.weight), method.own.count, name),
        ]);
        for (relation, mut edges) in
            ["called by", "calls"].into_iter().zip(neighbours.remove(&method.frame).unwrap_or_default())
        {
            edges.sort_by_key(|(weight, ..)| Reverse(*weight));
            for (weight, other, count) in edges.into_iter().take(MOST_NEIGHBOURS) {
                let text = format!("  {relation} {}", tree.stacks.frame(other).name);
                let (style, mut cells) = row(Style::Plain, weight, String::new(), count, text);
                // All of its time is in a deeper call of the same method, and counts there.
                if weight == 0 {
                    cells[..2].clone_from_slice(&[String::new(), "recursive".into()]);
                }
                rows.push((style, cells));
            }
        }
    }
    page.gap()?;
    page.table(&["", "Total", "Self", calls_heading(recording), "Method"], rows.into_iter().skip(1))?;
    page.left_out(methods.len(), page.rows())
}

pub fn write_tree(recording: &Recording, page: &mut Page) -> Result<()> {
    let merged = recording.profile.stacks.by_method();
    let (stacks, tree) = (&merged.0, Tree::by_method(&merged, &recording.profile.samples));
    page.title("Call tree", recording, &counted(tree.path_count() as u64, "path"))?;
    let most = page.options.limit.unwrap_or(DEFAULT_PATHS);
    let (mut rows, mut depth) = (Vec::new(), 0);
    tree.walk(tree.threshold(most) - 1, |visit| match visit {
        Visit::Enter(id, node) => {
            let (total, own) = (tree.total(id).weight, tree.own(id));
            let number = if depth > DEEPEST_INDENT { format!("[{depth}] ") } else { String::new() };
            let text =
                format!("{}{number}{}", "  ".repeat(depth.min(DEEPEST_INDENT)), page.frame(stacks.frame(node.frame)));
            let cells = [
                percent(total, tree.whole().weight),
                page.amount(total),
                page.amount(own.weight),
                calls(recording, own.count),
                text,
            ];
            rows.extend((rows.len() < most).then(|| (Style::Plain, cells.into())));
            depth += 1;
        }
        Visit::Leave(_) => depth -= 1,
    });
    page.gap()?;
    page.table(&["", "Total", "Self", calls_heading(recording), "Method"], rows)?;
    page.left_out(tree.path_count(), most)
}
