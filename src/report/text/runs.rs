//! What a program that ends has beside its targets: its tests, its boot and its critical path.

use std::cmp::Reverse;
use std::io::Result;

use super::Page;
use super::page::{Style, percent};
use crate::Nanos;
use crate::analysis::boot::{Boot, BootRow, FileRow, LoadTimes};
use crate::analysis::causal::{Causal, Path, Step, Suite, SuiteRow};
use crate::model::naming::short_path;
use crate::store::load::Recording;
use crate::words::{counted, duration};

const DEFAULT_ROWS: usize = 5;
const DEFAULT_FILES: usize = 15;

pub fn write(causal: &Causal, page: &mut Page) -> Result<()> {
    let length = causal.points.last().and_then(|it| it.baseline_ns).unwrap_or(0);
    causal.suite.iter().try_for_each(|it| suite(it, length, page))?;
    causal.boot.iter().try_for_each(|it| boot(it, page.options.limit.unwrap_or(DEFAULT_ROWS), page))?;
    if let Some(it) = causal.boot.as_ref().filter(|it| it.time.total() >= length / 2) {
        files(it, page.options.limit.unwrap_or(DEFAULT_FILES), page)?;
    }
    causal.critical_path.iter().try_for_each(|it| path(it, page))
}

pub fn write_boot(recording: &Recording, page: &mut Page) -> Result<()> {
    let it = Boot::of_samples(recording, page.options.limit);
    page.title("Boot", recording, &format!("{} of loading", duration(it.time.total())))?;
    boot(&it, usize::MAX, page)?;
    files(&it, usize::MAX, page)
}

fn suite(suite: &Suite, length: Nanos, page: &mut Page) -> Result<()> {
    let (count, load) = (counted(suite.count as u64, "test"), duration(suite.load_ns));
    page.heading(&format!("The suite: {count}, after {load} of loading ({})", percent(suite.load_ns, length)))?;
    let kinds = [
        ("Slowest tests", &suite.tests),
        ("Files", &suite.files),
        ("Hooks", &suite.hooks),
        ("Lets", &suite.lets),
        ("Factories", &suite.factories),
    ];
    for (title, rows) in kinds {
        let row =
            |it: &SuiteRow| (it.time_ns, it.saves_ns, page.method(&it.name, it.file.as_deref(), it.line.unwrap_or(0)));
        let rows: Vec<_> = rows.iter().take(page.options.limit.unwrap_or(DEFAULT_ROWS)).map(row).collect();
        savings(title, rows, page)?;
    }
    if suite.tests.iter().all(|it| it.saves_ns.is_none()) {
        return Ok(());
    }
    page.gap()?;
    page.paragraph(Style::Faint, "  ", "Saves is how much shorter the run would be without it [replayed]. corkscrews plan says what more processes would give.")
}

fn savings(title: &str, rows: Vec<(Nanos, Option<Nanos>, String)>, page: &mut Page) -> Result<()> {
    let Some(has_savings) = rows.first().map(|it| it.1.is_some()) else { return Ok(()) };
    let row = |(time, saves, name): (Nanos, Option<Nanos>, String)| {
        (Style::Plain, vec![duration(time), saves.map(duration).unwrap_or_default(), name])
    };
    page.gap()?;
    page.table(&["Time", if has_savings { "Saves" } else { "" }, title], rows.into_iter().map(row))
}

fn boot(boot: &Boot, most: usize, page: &mut Page) -> Result<()> {
    let [all, searching, compiling, running] = cells(&boot.time);
    page.heading(&format!(
        "Loading code: {all}, of which {searching} searching, {compiling} compiling and {running} running"
    ))?;
    if let Some(saves) = boot.cache_saves_ns.filter(|saves| *saves >= boot.time.total() / 5) {
        page.paragraph(
            Style::Plain,
            "  ",
            &format!(
                "A cache of paths and compiled code, such as Bootsnap, saves at most {} [replayed].",
                duration(saves)
            ),
        )?;
    }
    let gem = |it: &BootRow| (it.total_ns, it.saves_ns, it.name.clone());
    savings("Gems, with what they load", boot.gems.iter().take(most).map(gem).collect(), page)?;
    let initializer =
        |it: &BootRow| (it.total_ns, it.saves_ns, page.method(&it.name, it.file.as_deref(), it.line.unwrap_or(0)));
    savings("Initializers", boot.initializers.iter().take(most).map(initializer).collect(), page)
}

fn cells(time: &LoadTimes) -> [String; 4] {
    [time.total(), time.searching_ns, time.compiling_ns, time.running_ns].map(duration)
}

fn files(boot: &Boot, most: usize, page: &mut Page) -> Result<()> {
    let mut times: Vec<_> = boot.files.iter().map(|it| Reverse(it.time.total())).collect();
    times.sort_unstable();
    let least = times.get(most).map_or(-1, |it| it.0);
    let row = |it: &FileRow| {
        let name = format!("{}{}", "  ".repeat(it.depth.min(20)), short_path(&it.file, &page.options.directory));
        (Style::Plain, [&cells(&it.time)[..], &[name]].concat())
    };
    let rows: Vec<_> = boot.files.iter().filter(|it| it.time.total() > least).map(row).collect();
    page.gap()?;
    page.table(&["Time", "Searching", "Compiling", "Running", "Files, with what they load"], rows)
}

/// One thread that waits for nothing has no path to speak of.
fn path(path: &Path, page: &mut Page) -> Result<()> {
    let serial = percent(path.serial_ns, path.length_ns);
    if path.steps.iter().all(|it| it.by == path.steps[0].by) && path.serial_ns >= path.length_ns / 100 * 95 {
        page.gap()?;
        return page.paragraph(Style::Faint, "", &format!("The run is {serial} serial: one thing happens at a time."));
    }
    page.heading(&format!("Critical path: what the end of the run waited for. {serial} of the run is serial"))?;
    let row = |it: &Step| {
        (
            Style::Plain,
            vec![percent(it.time_ns, path.length_ns), duration(it.time_ns), format!("{} ({})", it.name, it.by)],
        )
    };
    page.table(&["", "Time", "In order"], path.steps.iter().map(row))
}
