//! What changed: between two recordings, or between two variants of a command.

use std::io::{Result, Write};

use super::page::{Page, Style};
use crate::analysis::compare::Comparison;
use crate::analysis::diff::{Change, Diff};
use crate::model::Kind;
use crate::report::Options;
use crate::words::{self, count, counted, duration};
use crate::{Nanos, SECOND};

const MOST_ADVISED: usize = 200;

pub fn write_diff(diff: &Diff, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, diff.of, out);
    let (whole, changes) = match &diff.per_request {
        Some(each) => {
            page.line(Style::Faint, &headline(&diff.whole, &page))?;
            (&each.whole, &each.changes)
        }
        None => (&diff.whole, &diff.changes),
    };
    let has_totals = diff.per_request.is_none() && matches!(diff.of, Kind::Trace | Kind::Sample);
    let signed = |change: Nanos| format!("{}{}", if change > 0 { '+' } else { '-' }, page.amount(change.abs()));
    let row = |it: &Change| {
        let style = match it.after_ns > it.before_ns {
            _ if it.within_noise => Style::Faint,
            true => Style::Bad,
            false => Style::Good,
        };
        let name = [
            Some(it.name.clone()),
            it.file.clone().filter(|file| !it.name.contains(file)),
            (it.before_count != it.after_count)
                .then(|| format!("({} to {} times)", count(it.before_count), count(it.after_count))),
            it.within_noise.then(|| "(within the noise)".into()),
        ];
        let [before, after, percent] = figures(it, &page);
        let cells = [
            Some(if it.is_rate { String::new() } else { signed(it.after_ns - it.before_ns) }),
            Some(percent),
            Some(before),
            Some(after),
            has_totals.then(|| signed(it.after_total_ns - it.before_total_ns)),
            Some(name.into_iter().flatten().collect::<Vec<_>>().join("  ")),
        ];
        (style, cells.into_iter().flatten().collect())
    };
    let changed = changes.iter().filter(|it| (it.before_ns, it.before_count) != (it.after_ns, it.after_count));
    let rows: Vec<_> = changed.clone().take(page.rows()).map(row).collect();
    page.line(Style::Strong, &headline(whole, &page))?;
    if !rows.is_empty() {
        page.gap()?;
        let total = if has_totals { &["With callees"][..] } else { &[] };
        page.table(&[&["Change", "", "Before", "After"], total, &["Name"]].concat(), rows)?;
        page.left_out(changed.count(), page.rows())?;
    }
    page.warnings(&diff.warnings)
}

/// Before, after and the change. A throughput is told as users tell it, where more is better.
fn figures(it: &Change, page: &Page) -> [String; 3] {
    let rate = |time: Nanos| SECOND as f64 / time.max(1) as f64;
    if it.is_rate {
        let [before, after] = [it.before_ns, it.after_ns].map(rate);
        return [format!("{before:.1}/s"), format!("{after:.1}/s"), format!("{:+.1}%", 100.0 * (after / before - 1.0))];
    }
    let percent = if it.before_ns == 0 && it.after_ns > 0 { "new".into() } else { format!("{:+.1}%", it.percent()) };
    [page.amount(it.before_ns), page.amount(it.after_ns), percent]
}

fn headline(whole: &Change, page: &Page) -> String {
    if whole.name.is_empty() {
        return "The recordings have no progress point in common.".into();
    }
    let [before, after, change] = figures(whole, page);
    let noise = whole
        .noise_ns
        .filter(|_| whole.within_noise)
        .map(|noise| format!(", within the noise of ±{}", page.amount(noise)));
    format!("{}: {before} to {after} ({change}{})", whole.name, noise.unwrap_or_default())
}

pub fn write_comparison(comparison: &Comparison, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, Kind::Causal, out);
    for it in comparison.points.iter().take(page.rows()) {
        let (style, verdict) = match () {
            () if it.low > 0.0 => (Style::Good, "Faster"),
            () if it.high < 0.0 => (Style::Bad, "Slower"),
            () => (Style::Plain, "Can't tell them apart"),
        };
        let (change, interval) = (words::change(&it.point, it.gain), words::interval(&it.point, it.low, it.high));
        page.line(Style::Strong, &it.point.title())?;
        page.paragraph(style, "  ", &format!("{verdict}: {change} {} {interval}", words::unit(&it.point)))?;
        let ([before, after], pairs) = ([it.before_ns, it.after_ns].map(duration), counted(it.pairs as u64, "pair"));
        page.paragraph(
            Style::Faint,
            "  ",
            &format!("{before} a visit before and {after} after, over {pairs} of runs"),
        )?;
        match it.more_pairs {
            Some(more @ ..=MOST_ADVISED) => {
                page.paragraph(
                    Style::Faint,
                    "  ",
                    &format!("A change of this size would take about {} more.", counted(more as u64, "pair")),
                )?;
            }
            Some(_) => page.paragraph(Style::Faint, "  ", "Any change is too small for more pairs to settle.")?,
            None => {}
        }
    }
    if !comparison.per_request.is_empty() {
        page.heading("For each request or job")?;
    }
    for it in &comparison.per_request {
        let (name, show): (_, fn(f64) -> String) = match it.name {
            "cpu_ns" => ("CPU", |time| duration(time as Nanos)),
            "queries" => ("Queries", |queries| format!("{queries:.1}")),
            _ => ("Objects", |objects| count(objects as u64)),
        };
        let change = format!("{:+.1}% ({:+.1}% to {:+.1}%)", -it.gain + 0.0, -it.high + 0.0, -it.low + 0.0);
        page.line(Style::Plain, &format!("  {name}: {} to {}, {change}", show(it.before), show(it.after)))?;
    }
    page.warnings(&comparison.warnings)
}
