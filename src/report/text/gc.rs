//! The collections of a run.

use std::io::Result;

use super::page::{Page, Style};
use super::summary;
use crate::analysis::gc::{CollectionRow, Gc, Percentiles};
use crate::report::gc_table;
use crate::store::load::Recording;
use crate::words::{bytes, count, counted, duration};

const DEFAULT_COLLECTIONS: usize = 10;

pub fn write(recording: &Recording, page: &mut Page) -> Result<()> {
    let gc = Gc::of(recording);
    let collections = counted(gc.collections.len() as u64, "collection");
    page.title("Garbage collection", recording, &format!("{collections} ({} minor, {} major)", gc.minor, gc.major))?;
    if !gc.collections.is_empty() {
        let Percentiles { p50, p90, p99, max } = gc.pause_ns;
        let [total, p50, p90, p99, max, single] =
            [gc.total_ns, p50, p90, p99, max, gc.longest_single_pause_ns].map(duration);
        let causes: Vec<_> = gc.causes.iter().map(|(cause, times)| format!("{cause} {times}")).collect();
        page.gap()?;
        page.paragraph(Style::Strong, "", &format!("GC took {total}, which is {:.1}% of the run.", 100.0 * gc.share))?;
        let process = gc.longest_single_pause_pid.filter(|_| recording.pids.len() > 1);
        let process = process.map(|pid| format!(", in process {pid}")).unwrap_or_default();
        let pauses =
            format!("p50 {p50}, p90 {p90}, p99 {p99}, max {max}. The longest unbroken stop was {single}{process}.");
        page.paragraph(Style::Plain, "Pause for each collection: ", &pauses)?;
        page.paragraph(Style::Plain, "Causes: ", &causes.join(", "))?;
    }
    summary::allocations(&gc.allocations, page)?;
    if gc.collections.is_empty() {
        return Ok(());
    }
    let row = |it: &CollectionRow| {
        let times = [it.at_ns, it.pause_ns, it.mark_ns, it.sweep_ns].map(duration);
        let kind = it.major_by.map_or_else(|| "minor".into(), |cause| format!("major ({cause})"));
        let process = if recording.pids.len() > 1 { format!(", pid {}", it.pid) } else { String::new() };
        let rest = [
            bytes(it.heap_bytes),
            it.live_objects.map(count).unwrap_or_default(),
            format!("{kind}, {}{process}", it.cause),
        ];
        (Style::Plain, [&[it.number.to_string()][..], &times, &rest].concat())
    };
    let (shown, mut rows) =
        (page.options.limit.unwrap_or(DEFAULT_COLLECTIONS), gc.collections.iter().collect::<Vec<_>>());
    if rows.len() > shown {
        rows.sort_by_key(|it| std::cmp::Reverse(it.pause_ns));
    }
    page.heading(if rows.len() > shown { "The longest collections" } else { "Collections" })?;
    let headings = ["GC", "At", "Pause", "Mark", "Sweep", "Heap", "Live", "Kind and cause"];
    page.table(&headings, rows.into_iter().take(shown).map(row))?;
    page.left_out(gc.collections.len(), shown)
}

pub fn write_table(recording: &Recording, more_detail: bool, page: &mut Page) -> Result<()> {
    let records: Vec<_> =
        recording.collections.iter().map(|it| it.1).take(page.options.limit.unwrap_or(usize::MAX)).collect();
    let invokes = recording.collections.iter().map(|it| it.1.number).max().unwrap_or(0);
    gc_table::write(invokes, 0, &records, more_detail, page.out)
}
