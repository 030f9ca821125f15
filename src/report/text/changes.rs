//! What changed between two recordings.

use std::io::{Result, Write};

use super::page::{Page, Style};
use crate::analysis::diff::{Change, Count, Diff};
use crate::model::Kind;
use crate::report::Options;
use crate::words::count;
use crate::{Nanos, SECOND};

pub fn write_diff(diff: &Diff, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, diff.of, out);
    page.line(Style::Faint, &format!("Difference of two {} recordings", diff.of.name()))?;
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
        let style = match it.own_change() > 0 {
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
            it.against_rest_ns.map(signed),
            has_totals.then(|| signed(it.after_total_ns - it.before_total_ns)),
            Some(name.into_iter().flatten().collect::<Vec<_>>().join("  ")),
        ];
        (style, cells.into_iter().flatten().collect())
    };
    let changed = changes.iter().filter(|it| (it.before_ns, it.before_count) != (it.after_ns, it.after_count));
    let rows: Vec<_> = changed.clone().take(page.rows()).map(row).collect();
    page.line(Style::Strong, &headline(whole, &page))?;
    counts(diff).iter().try_for_each(|text| page.paragraph(Style::Plain, "", text))?;
    if !rows.is_empty() {
        page.gap()?;
        let total = if has_totals { &["With callees"][..] } else { &[] };
        let against = if diff.machine_factor.is_some() { &["Against the rest"][..] } else { &[] };
        page.table(&[&["Change", "", "Before", "After"], against, total, &["Name"]].concat(), rows)?;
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
        .map(|noise| if whole.is_rate { format!("{:.0}%", whole.percent_of(noise)) } else { page.amount(noise) })
        .map(|noise| format!(", within the noise of ±{noise}"));
    let own = whole
        .against_rest_ns
        .map(|own| format!(", or {:+.1}% without the change in the machine's speed", whole.percent_of(own)));
    format!("{}: {before} to {after} ({change}{}{})", whole.name, own.unwrap_or_default(), noise.unwrap_or_default())
}

fn counts(diff: &Diff) -> Option<String> {
    let amount = |amount: f64| {
        if amount < 100.0 && amount.fract() != 0.0 { format!("{amount:.1}") } else { count(amount.round() as u64) }
    };
    let one = |it: &Count| {
        let change = 100.0 * (it.after / it.before - 1.0);
        format!("{}: {} to {} ({change:+.1}%)", it.name, amount(it.before), amount(it.after))
    };
    (!diff.counts.is_empty()).then(|| diff.counts.iter().map(one).collect::<Vec<_>>().join(". "))
}
