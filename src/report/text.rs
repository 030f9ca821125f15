//! Reports for a terminal.

mod causal;
mod changes;
mod comparison;
mod gc;
mod memory;
mod page;
mod paths;
mod plan;
mod requests;
mod runs;
mod summary;
mod tuning;

pub use changes::write_diff;
pub use comparison::write_comparison;
pub use plan::write_plan;
pub use tuning::write_tuning;

use std::io::Write;

use super::{Report, View};
use crate::analysis::tree::Tree;
use crate::model::Kind;
use crate::{Error, Result};
use page::Page;

pub fn write(report: &Report, out: &mut dyn Write) -> Result<()> {
    let (recording, view) = (&report.recording, report.options.view.unwrap_or(View::Flat));
    let (page, profile) = (&mut Page::new(report.options, report.kind(), out), &recording.profile);
    let tree = || Tree::of_samples(&profile.stacks, &profile.samples);
    match (report.kind(), view) {
        (Kind::Causal, View::Flat) => return Ok(causal::write(&report.causal()?, report, page)?),
        (Kind::Sample, View::Boot) => runs::write_boot(recording, page),
        (Kind::Trace | Kind::Sample, View::Requests) => requests::write(report, page),
        (Kind::Memory, View::Flat) => return Ok(memory::write(recording, page)?),
        (Kind::Gc, View::Flat) => gc::write(recording, page),
        (Kind::Gc, View::Table | View::Detail) => gc::write_table(recording, view == View::Detail, page),
        (Kind::Trace | Kind::Sample, View::Flat) => summary::write(report, &tree(), page),
        (Kind::Trace | Kind::Sample | Kind::Memory, View::Callers) => paths::write_callers(recording, &tree(), page),
        (Kind::Trace | Kind::Sample | Kind::Memory, View::Tree) => paths::write_tree(recording, page),
        (Kind::Trace | Kind::Sample | Kind::Memory, View::Source) => summary::write_source(recording, &tree(), page),
        (kind, _) => {
            let views = match kind {
                Kind::Causal | Kind::Sample => "flat, callers, tree, source, requests or boot",
                Kind::Gc => "flat, table or detail",
                _ => "flat, callers, tree or source",
            };
            return Err(Error::Usage(format!("a {} recording has no such view: use {views}", kind.name())));
        }
    }?;
    Ok(page.warnings(&recording.warnings)?)
}
