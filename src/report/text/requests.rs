//! Requests, jobs and examples: their means, the slowest, and one by itself.

use std::io::Result;

use super::page::{Page, Style};
use crate::Nanos;
use crate::analysis::requests::{Figures, Request, Requests, Row};
use crate::analysis::units::UnitRow;
use crate::model::Kind;
use crate::model::units::{IntervalKind, Listing};
use crate::report::{Report, findings};
use crate::store::load::Recording;
use crate::words::{count, counted, duration, list, short_sql};

const DEFAULT_SLOWEST: usize = 5;
const DEFAULT_WATERFALL: usize = 200;
const BAR_WIDTH: Nanos = 16;

pub fn write(report: &Report, page: &mut Page) -> Result<()> {
    let all = report.requests.per_request.iter().filter(|it| it.name.is_none());
    let all: Vec<_> = all.map(|it| counted(it.count + it.failed, it.of.trim_end_matches('s'))).collect();
    page.title("Requests", &report.recording, &if all.is_empty() { "no request or job".into() } else { list(all) })?;
    means(&report.requests, report.kind() == Kind::Sample, page)?;
    slowest(&report.requests, page)
}

pub fn means(Requests { per_request: units, .. }: &Requests, is_sampled: bool, page: &mut Page) -> Result<()> {
    let row = |it: &UnitRow| {
        let sampled = [
            duration(it.gvl_ns),
            duration(it.cpu_ns),
            duration(it.gc_ns),
            format!("{:.1}", it.queries),
            count(it.objects),
        ];
        let name = it.name.clone().unwrap_or_else(|| format!("(all {})", it.of));
        let figures = if is_sampled { &sampled[..] } else { &[] };
        (Style::Plain, [&[count(it.count), duration(it.time_ns)], figures, &[name]].concat())
    };
    let Some(first) = units.first() else { return Ok(()) };
    page.heading(&format!("For each {}", first.of.trim_end_matches('s')))?;
    let sampled = if is_sampled { &["GVL wait", "CPU", "GC", "Queries", "Objects"][..] } else { &[] };
    let rows: Vec<_> = units.iter().take(page.rows()).map(row).collect();
    page.table(&[&["Count", "Time"], sampled, &["Route or job"]].concat(), rows)?;
    page.left_out(units.len(), page.rows())
}

pub fn slowest(requests: &Requests, page: &mut Page) -> Result<()> {
    let Some(first) = requests.slowest_requests.first() else { return Ok(()) };
    let row = |it: &Listing| {
        let name = format!("{}{}", it.name, if it.failed { " (failed)" } else { "" });
        (
            Style::Plain,
            vec![it.id.to_string(), duration(it.duration_ns), duration(it.start_ns), count(it.queries.into()), name],
        )
    };
    let most = page.options.limit.unwrap_or(DEFAULT_SLOWEST);
    page.heading(&format!("Slowest {} (report --request ID shows one)", first.of))?;
    page.table(&["ID", "Time", "Began at", "Queries", ""], requests.slowest_requests.iter().take(most).map(row))?;
    if !requests.slow_routes.is_empty() {
        page.heading("What the slow ones do that the usual ones don't")?;
    }
    for route in requests.slow_routes.iter().take(most) {
        let [headline, parts] = findings::slow_route(route, &page.options.directory);
        page.paragraph(Style::Plain, "  ", &headline)?;
        page.paragraph(Style::Faint, "      ", &parts)?;
    }
    Ok(())
}

pub fn one(request: &Request, recording: &Recording, page: &mut Page) -> Result<()> {
    page.line(Style::Strong, &format!("Request of {}", recording.header.command))?;
    page.paragraph(Style::Plain, "", &findings::request(&request.figures))?;
    totals(request, page)?;
    if !request.fixes.is_empty() {
        page.heading("Fixes")?;
    }
    request.fixes.iter().zip(1..).try_for_each(|(fix, rank)| page.fix(rank, fix, &findings::saving(request, fix)))?;
    if !request.repeated_queries.is_empty() {
        let row = |it: &_| findings::repeated_in_request(it, &page.options.directory);
        let rows: Vec<_> = request.repeated_queries.iter().take(page.rows()).map(row).collect();
        page.heading("Repeated queries (N+1)")?;
        rows.iter().try_for_each(|text| page.paragraph(Style::Plain, "  ", text))?;
    }
    waterfall(request, page)?;
    request.notes.iter().try_for_each(|note| page.gap().and_then(|()| page.paragraph(Style::Notice, "", note)))
}

fn totals(request: &Request, page: &mut Page) -> Result<()> {
    let sides: Vec<&Figures> = [Some(&request.figures), request.previous.as_ref()].into_iter().flatten().collect();
    let row = |label: &str, cells: &dyn Fn(&Figures) -> [String; 2]| {
        (Style::Plain, sides.iter().flat_map(|it| cells(it)).chain([label.into()]).collect::<Vec<_>>())
    };
    let mut rows = vec![row("Its own work", &|it| [String::new(), duration(it.own_time())])];
    let mut kinds: Vec<IntervalKind> = sides.iter().flat_map(|it| &it.totals).map(|it| it.kind).collect();
    kinds.sort_unstable();
    kinds.dedup();
    rows.extend(kinds.into_iter().map(|kind| {
        let total = |it: &Figures| {
            it.totals.iter().find(|it| it.kind == kind).map(|it| [count(it.count as u64), duration(it.time_ns)])
        };
        row(&format!("  {}", kind.label()), &|it| total(it).unwrap_or_default())
    }));
    rows.extend(
        sides
            .iter()
            .any(|it| it.loading_ns > 0)
            .then(|| row("Loading code", &|it| [String::new(), duration(it.loading_ns)])),
    );
    let before = request.previous.as_ref().map(|it| format!("The one before ({})", it.listing.id));
    let headings: Vec<_> =
        ["", "This one"].into_iter().chain(before.iter().flat_map(|it| ["", it])).chain([""]).collect();
    page.gap()?;
    page.table(&headings, rows)
}

fn waterfall(request: &Request, page: &mut Page) -> Result<()> {
    if request.waterfall.is_empty() {
        return Ok(());
    }
    let (length, most) = (request.figures.listing.duration_ns.max(1), page.options.limit.unwrap_or(DEFAULT_WATERFALL));
    let row = |it: &Row| {
        let [from, to] = [it.start_ns, it.start_ns + it.duration_ns]
            .map(|at| (at / length.div_euclid(BAR_WIDTH).max(1)).min(BAR_WIDTH - 1));
        let bar: String = (0..BAR_WIDTH).map(|column| if (from..=to).contains(&column) { '#' } else { '.' }).collect();
        let caller = it.file.as_ref().zip(it.line).map(|(file, line)| format!("  {}", page.location(file, line)));
        let text = format!(
            "{}{}: {}{}",
            " ".repeat(it.depth.min(12)),
            it.kind.label(),
            short_sql(&it.name),
            caller.unwrap_or_default()
        );
        (Style::Plain, vec![duration(it.start_ns), duration(it.duration_ns), bar, text])
    };
    let rows: Vec<_> = request.waterfall.iter().take(most).map(row).collect();
    page.heading("Waterfall")?;
    page.table(&["Start", "Time", "", "What, and its caller"], rows)?;
    page.left_out(request.waterfall.len(), most)
}
