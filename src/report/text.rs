//! Reports for a terminal.

mod causal;
mod changes;
mod gc;
mod page;
mod paths;
mod plan;
mod summary;

pub use changes::{write_comparison, write_diff};
pub use plan::write_plan;

use std::io::Write;

use super::{Report, View};
use crate::analysis::tree::Tree;
use crate::model::Kind;
use crate::{Error, Result};
use page::Page;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (recording, view) = (&report.recording, report.options.view);
    let (page, profile) = (&mut Page::new(report.options, out), &recording.profile);
    let tree = || Tree::of_samples(&profile.stacks, &profile.samples);
    match (report.kind(), view) {
        (Kind::Causal, View::Flat) => return Ok(causal::write(report, page)?),
        (Kind::Gc, View::Flat) => gc::write(recording, page),
        (Kind::Gc, View::Table | View::Detail) => gc::write_table(recording, view == View::Detail, page),
        (Kind::Trace | Kind::Sample, View::Flat) => summary::write(report, &tree(), page),
        (Kind::Trace | Kind::Sample, View::Callers) => paths::write_callers(recording, &tree(), page),
        (Kind::Trace | Kind::Sample, View::Tree) => paths::write_tree(recording, page),
        (Kind::Trace | Kind::Sample, View::Source) => summary::write_source(recording, &tree(), page),
        (kind, _) => {
            let views =
                ["flat", "flat, callers, tree or source", "flat, callers, tree or source", "flat, table or detail"];
            return Err(Error::Usage(format!(
                "a {} recording has no such view: use {}",
                kind.name(),
                views[kind as usize]
            )));
        }
    }?;
    Ok(page.warnings(&recording.warnings)?)
}
