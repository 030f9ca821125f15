//! Folded stacks, for flame graph tools.

use std::io::{Result, Write};

use super::Report;
use crate::analysis::tree::{Tree, Visit};
use crate::words::printable;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let profile = &report.recording.profile;
    let merged = profile.stacks.by_method();
    let tree = Tree::by_method(&merged, &profile.samples);
    // The format has no escapes.
    let names: Vec<_> =
        tree.stacks.frames().iter().map(|frame| printable(&frame.name).replace(';', ":") + ";").collect();
    let (mut line, mut outcome) = (String::new(), Ok(()));
    tree.walk(0, |visit| match visit {
        Visit::Enter(id, node) => {
            line += &names[node.frame.0 as usize];
            if tree.own(id).weight > 0 && outcome.is_ok() {
                outcome = writeln!(out, "{} {}", &line[..line.len() - 1], tree.own(id).weight);
            }
        }
        Visit::Leave(node) => line.truncate(line.len() - names[node.frame.0 as usize].len()),
    });
    outcome
}
