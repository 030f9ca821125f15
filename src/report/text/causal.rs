//! The causal report as text: what pays, what is still open, and what only looks hot.

use std::io::Result;

use super::page::{Page, Style};
use crate::analysis::causal::{Causal, PointResult, TargetResult};
use crate::experiment::estimate::Verdict;
use crate::report::findings::{self, HOT_SHARE};
use crate::store::load::Recording;
use crate::words::counted;

const MOST_BLOCKED: usize = 3;

pub fn write(recording: &Recording, page: &mut Page) -> Result<()> {
    let causal = Causal::of(recording).truncated(page.options.limit.unwrap_or(usize::MAX));
    page.title("Causal profile", recording, &counted(causal.experiments as u64, "experiment"))?;
    let (parts, wholes): (Vec<_>, Vec<_>) = causal.points.iter().partition(|result| result.point.is_part());
    wholes.into_iter().try_for_each(|result| point(result, page))?;
    if !parts.is_empty() {
        page.heading("By route or job: the best change for each")?;
        parts.into_iter().take(page.rows()).try_for_each(|result| part(result, page))?;
    }
    effects(&causal, page)?;
    page.warnings(&causal.warnings)
}

fn point(result: &PointResult, page: &mut Page) -> Result<()> {
    page.heading(&format!("{}: {}", result.point.title(), findings::pace(result)))?;
    let with = |verdict| result.targets.iter().filter(move |target| target.verdict == verdict);
    let (hot, cold): (Vec<_>, Vec<_>) = with(Verdict::NoGain).partition(|it| it.share >= HOT_SHARE);
    let sections = [
        ("Would pay", Style::Good, with(Verdict::Pays).collect()),
        ("Can't tell yet", Style::Plain, with(Verdict::CantTell).collect()),
        ("Looks hot, but would gain nothing", Style::Plain, hot),
        ("Would gain nothing", Style::Plain, cold),
    ];
    let mut ranks = 1..;
    for (title, style, targets) in sections.iter().filter(|(_, _, targets)| !targets.is_empty()) {
        page.heading(&format!("  {title}"))?;
        targets.iter().zip(&mut ranks).try_for_each(|(it, rank)| target(rank, *style, result, it, page))?;
    }
    Ok(())
}

fn target(rank: usize, style: Style, result: &PointResult, target: &TargetResult, page: &mut Page) -> Result<()> {
    const INDENT: &str = "      ";
    let directory = &page.options.directory;
    page.paragraph(style, &format!("  {rank:>2}. "), &findings::claim(&result.point, target, directory))?;
    if let Some(source) = &target.source {
        page.line(Style::Faint, &format!("{INDENT}| {source}"))?;
    }
    findings::notes(&result.point, target, directory)
        .iter()
        .try_for_each(|note| page.paragraph(Style::Plain, INDENT, note))?;
    target.warnings.iter().try_for_each(|warning| page.paragraph(Style::Notice, INDENT, &format!("Warning: {warning}")))
}

fn part(result: &PointResult, page: &mut Page) -> Result<()> {
    page.line(Style::Plain, &format!("  {}: {}", result.point.name, findings::pace(result)))?;
    let best = result.targets.first().filter(|target| target.verdict == Verdict::Pays);
    let claim = best.map(|target| findings::claim(&result.point, target, &page.options.directory));
    page.paragraph(
        if best.is_some() { Style::Good } else { Style::Faint },
        "      ",
        claim.as_deref().unwrap_or("No change is known to pay."),
    )
}

fn effects(causal: &Causal, page: &mut Page) -> Result<()> {
    if !causal.blocked.is_empty() {
        page.heading("Waits caused by other code (no targets themselves)")?;
    }
    for wait in causal.blocked.iter().take(MOST_BLOCKED) {
        let place = page.location(&wait.file, wait.line);
        page.paragraph(
            Style::Plain,
            "  ",
            &format!("{:.1} threads on average wait for a lock, queue or thread at {place}", wait.share),
        )?;
    }
    if let Some(gvl) = &causal.gvl {
        page.heading("The GVL (derived from samples, not tested)")?;
        page.paragraph(Style::Plain, "  ", &findings::gvl(gvl))?;
    }
    Ok(())
}
