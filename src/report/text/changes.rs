//! What changed: between two recordings, or between two variants of a command.

use std::io::{Result, Write};

use super::page::{Page, Style};
use crate::Nanos;
use crate::analysis::compare::Comparison;
use crate::analysis::diff::{Change, Diff};
use crate::report::Options;
use crate::words::{self, count, counted, duration};

const MOST_ADVISED: usize = 200;

pub fn write_diff(diff: &Diff, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, out);
    let (whole, changes) = match &diff.per_request {
        Some(each) => {
            page.line(Style::Faint, &headline(&diff.whole, &page))?;
            (&each.whole, &each.changes)
        }
        None => (&diff.whole, &diff.changes),
    };
    let (headline, amount) = (headline(whole, &page), |weight: Nanos| page.amount(weight));
    let row = |it: &Change| {
        let difference = it.after_ns - it.before_ns;
        let (style, sign) = if difference > 0 { (Style::Bad, '+') } else { (Style::Good, '-') };
        let style = if it.within_noise { Style::Faint } else { style };
        let percent = if it.before_ns == 0 { "new".into() } else { format!("{:+.0}%", it.percent()) };
        let counts = (it.before_count != it.after_count)
            .then(|| format!("  ({} to {} times)", count(it.before_count), count(it.after_count)));
        let name = format!(
            "{}{}{}",
            it.name,
            counts.unwrap_or_default(),
            if it.within_noise { "  (within the noise)" } else { "" }
        );
        (
            style,
            vec![
                format!("{sign}{}", amount(difference.abs())),
                percent,
                amount(it.before_ns),
                amount(it.after_ns),
                name,
            ],
        )
    };
    let changed = changes.iter().filter(|it| (it.before_ns, it.before_count) != (it.after_ns, it.after_count));
    let rows: Vec<_> = changed.clone().take(page.rows()).map(row).collect();
    page.line(Style::Strong, &headline)?;
    if !rows.is_empty() {
        page.gap()?;
        page.table(&["Change", "", "Before", "After", "Name"], rows)?;
        page.left_out(changed.count(), page.rows())?;
    }
    page.warnings(&diff.warnings)
}

fn headline(whole: &Change, page: &Page) -> String {
    let [before, after] = [whole.before_ns, whole.after_ns].map(|weight| page.amount(weight));
    let change = if whole.before_ns == 0 { "new".into() } else { format!("{:+.1}%", whole.percent()) };
    let noise = whole
        .noise_ns
        .filter(|_| whole.within_noise)
        .map(|noise| format!(", within the noise of ±{}", page.amount(noise)));
    format!("{}: {before} to {after} ({change}{})", whole.name, noise.unwrap_or_default())
}

pub fn write_comparison(comparison: &Comparison, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, out);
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
