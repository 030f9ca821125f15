//! The causal report as text: what pays, what is still open, and what only looks hot.

use std::io::Result;

use super::page::{Page, Style};
use crate::analysis::causal::{Causal, PointResult, TargetResult};
use crate::experiment::estimate::Verdict;
use crate::report::Report;
use crate::report::findings::{self, HOT_SHARE};
use crate::words::{self, counted};

const MOST_BLOCKED: usize = 3;
const DEFAULT_PAYING: usize = 12;
/// Of each other kind, unless a limit is given.
const DEFAULT_OTHERS: usize = 4;

pub fn write(report: &Report, page: &mut Page) -> Result<()> {
    let causal = report.causal();
    page.title("Causal profile", &report.recording, &findings::method(&causal))?;
    let (parts, wholes): (Vec<_>, Vec<_>) = causal.points.iter().partition(|result| result.point.is_part());
    let mut answered: Option<&PointResult> = None;
    for result in wholes {
        // Under a full load, latency ranks the same changes as throughput has just done.
        let is_echo = answered.is_some_and(|it| it.point.name == result.point.name) && !report.question.is_asked();
        if is_echo { best_change(result, page) } else { point(result, page) }?;
        answered = result.targets.iter().any(|it| it.verdict != Verdict::CantTell).then_some(result).or(answered);
    }
    repeated_queries(&causal, page)?;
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
        ("Looks hot, but would gain little or nothing", Style::Plain, hot),
        ("Would gain little or nothing", Style::Plain, cold),
    ];
    let mut ranks = 1..;
    for (title, style, targets) in sections.iter().filter(|(_, _, targets)| !targets.is_empty()) {
        page.heading(&format!("  {title}"))?;
        let usual = if *style == Style::Good { DEFAULT_PAYING } else { DEFAULT_OTHERS };
        let most = page.options.limit.unwrap_or(if page.options.targets.is_empty() { usual } else { usize::MAX });
        targets.iter().take(most).zip(&mut ranks).try_for_each(|(it, rank)| target(rank, *style, result, it, page))?;
        if let Some(rest) = targets.len().checked_sub(most).filter(|rest| *rest > 0) {
            page.line(
                Style::Faint,
                &format!("      … and {}, in the JSON and HTML reports", counted(rest as u64, "smaller one")),
            )?;
        }
    }
    conclusions(result, page)
}

fn conclusions(result: &PointResult, page: &mut Page) -> Result<()> {
    let conclusions = findings::conclusions(result);
    if !conclusions.is_empty() {
        page.gap()?;
    }
    conclusions.iter().try_for_each(|text| page.paragraph(Style::Plain, "  ", text))
}

fn best_change(result: &PointResult, page: &mut Page) -> Result<()> {
    page.heading(&format!("{}: {}", result.point.title(), findings::pace(result)))?;
    best_claim(result, page)?;
    findings::conclusions(result).last().into_iter().try_for_each(|text| page.paragraph(Style::Faint, "      ", text))
}

fn repeated_queries(causal: &Causal, page: &mut Page) -> Result<()> {
    let answer = causal.points.iter().find(|it| !it.targets.is_empty()).or(causal.points.first());
    let Some(answer) = answer.filter(|_| !causal.repeated_queries.is_empty()) else { return Ok(()) };
    page.heading("Repeated queries (N+1)")?;
    for query in causal.repeated_queries.iter().take(page.rows().min(DEFAULT_OTHERS + 1)) {
        let [statement, count] = findings::repeated(&answer.point, query, &page.options.directory);
        page.line(Style::Plain, &format!("  {statement}"))?;
        page.paragraph(Style::Plain, "      ", &count)?;
    }
    Ok(())
}

fn target(rank: usize, style: Style, result: &PointResult, target: &TargetResult, page: &mut Page) -> Result<()> {
    const INDENT: &str = "      ";
    let directory = &page.options.directory;
    page.paragraph(style, &format!("  {rank:>2}. "), &findings::claim(&result.point, target, directory))?;
    if let Some(source) = &target.source {
        let place = target.file.as_ref().zip(target.line).filter(|_| target.target.location().is_none());
        let place = place.map(|(file, line)| format!("{} ", words::location(file, line, directory)));
        page.line(Style::Faint, &format!("{INDENT}{}| {source}", place.unwrap_or_default()))?;
    }
    findings::notes(&result.point, target, directory)
        .iter()
        .try_for_each(|note| page.paragraph(Style::Plain, INDENT, note))?;
    target.warnings.iter().try_for_each(|warning| page.paragraph(Style::Notice, INDENT, &format!("Warning: {warning}")))
}

fn part(result: &PointResult, page: &mut Page) -> Result<()> {
    page.line(Style::Plain, &format!("  {}: {}", result.point.name, findings::pace(result)))?;
    best_claim(result, page)
}

fn best_claim(result: &PointResult, page: &mut Page) -> Result<()> {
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
        page.heading("Threads and the GVL")?;
        page.paragraph(Style::Plain, "  ", &findings::gvl(gvl))?;
        if !gvl.advice.is_empty() {
            page.paragraph(Style::Plain, "  ", &format!("{} corkscrews plan has the details.", gvl.advice))?;
        }
    }
    Ok(())
}
