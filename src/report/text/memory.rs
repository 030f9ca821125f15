//! What keeps growing, and then what stays.

use std::io::Result;

use super::page::{Page, Style, percent};
use crate::Nanos;
use crate::analysis::memory::{Memory, ProcessRow, Retained};
use crate::report::leaks;
use crate::store::load::Recording;
use crate::words::{bytes, count};

pub fn write(recording: &Recording, page: &mut Page) -> Result<()> {
    let (memory, directory) = (Memory::of(recording), &page.options.directory);
    page.title("Memory", recording, &format!("{} made meanwhile is still alive", bytes(memory.total_bytes)))?;
    for finding in leaks::findings(&memory, &recording.profile.units, directory) {
        page.gap()?;
        page.paragraph(if finding.is_leak { Style::Bad } else { Style::Strong }, "", &finding.claim)?;
        finding.notes.iter().try_for_each(|note| page.paragraph(Style::Plain, "  ", note))?;
    }
    let share = |size: u64| [percent(size as Nanos, memory.total_bytes as Nanos), bytes(size)];
    let row = |it: &Retained| {
        let text = format!("{} at {}  {}", it.class, leaks::place(it, directory), it.source.unwrap_or_default());
        let rest = [count(it.objects), if it.growing { "growing" } else { "" }.into(), text];
        (Style::Plain, [&share(it.bytes)[..], &rest].concat())
    };
    if !memory.retained.is_empty() {
        page.heading("Still alive at the end (estimated)")?;
        page.table(&["", "Size", "Objects", "", "Class and line"], memory.retained.iter().take(page.rows()).map(row))?;
        page.left_out(memory.retained.len(), page.rows())?;
    }
    if !memory.by_tag.is_empty() {
        page.heading("By route, job or tag")?;
        let rows = memory.by_tag.iter().take(page.rows());
        let rows =
            rows.map(|it| (Style::Plain, [&share(it.bytes)[..], &[format!("{}={}", it.key, it.value)]].concat()));
        page.table(&["", "Size", "Tag"], rows)?;
    }
    if !memory.by_process.is_empty() {
        page.heading("Each process, at the start and the end")?;
        let rows = memory.by_process.iter().take(page.rows()).flat_map(process);
        page.table(&["Resident", "Ruby heap", "malloc in use", "malloc free", "Process"], rows)?;
    }
    page.warnings(&memory.warnings)
}

fn process<'a>(row: &'a ProcessRow) -> impl Iterator<Item = (Style, Vec<String>)> + 'a {
    [(row.censuses.first(), "start"), (row.censuses.last(), "end")].into_iter().filter_map(|(census, when)| {
        let sizes = census.map(|it| [it.resident_bytes, it.heap_bytes, it.malloc_used, it.malloc_free])?;
        let sizes = sizes.map(|size| if size == 0 { "unknown".into() } else { bytes(size) });
        Some((Style::Plain, [&sizes[..], &[format!("{}, {when}", row.pid)]].concat()))
    })
}
