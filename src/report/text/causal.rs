//! The causal report as text: what pays, what is still open, and what only looks hot.

use std::io::Result;

use super::page::{INDENT, Page, Style};
use super::{requests, runs};
use crate::analysis::causal::{Causal, PointResult, TargetResult};
use crate::analysis::fixes::{FixKind, Fixes};
use crate::experiment::estimate::Verdict;
use crate::model::Point;
use crate::report::Report;
use crate::report::findings::{self, HOT_SHARE};
use crate::words;

const MOST_BLOCKED: usize = 3;
const DEFAULT_FIXES: usize = 10;
/// With no fix, and below some.
const DEFAULT_PAYING: [usize; 2] = [8, 5];
/// Of each other kind, unless a limit is given.
const DEFAULT_OTHERS: usize = 3;

pub fn write(causal: &Causal, report: &Report, page: &mut Page) -> Result<()> {
    let (recording, is_asked) = (&report.recording, report.question.is_asked());
    page.title("Causal profile", recording, &findings::method(causal))?;
    fixes(causal, page)?;
    let (parts, others): (Vec<_>, Vec<_>) = causal.points.iter().partition(|result| result.point.is_part());
    let lead = causal.points.get(causal.lead).filter(|it| !it.point.is_part());
    let others =
        others.into_iter().filter(|it| lead.is_none_or(|lead| lead.point != it.point) && causal.suite.is_none());
    let mut answered: Option<&PointResult> = None;
    for result in lead.into_iter().chain(others) {
        // Under a full load, latency ranks the same changes as throughput has just done.
        let is_whole = |it: &PointResult| it.point == Point::whole_run();
        let is_echo = answered.is_some_and(|it| it.point.name == result.point.name || is_whole(it) || is_whole(result));
        if is_echo && !is_asked {
            best_change(result, page)
        } else {
            point(result, !causal.fixes.fixes.is_empty(), page)
        }?;
        answered = result.targets.iter().any(|it| it.verdict != Verdict::CantTell).then_some(result).or(answered);
    }
    repeated_queries(causal, page)?;
    if lead.is_some_and(|it| it.point == Point::whole_run()) {
        runs::write(causal, page)?;
    }
    let parts: Vec<_> = parts.into_iter().filter(|it| !it.targets.is_empty()).collect();
    if !parts.is_empty() {
        page.heading("By route or job: the best change for each")?;
        parts.into_iter().take(page.rows()).try_for_each(|result| part(result, page))?;
    }
    if causal.suite.is_none() && !is_asked {
        requests::slowest(&report.requests, page)?;
    }
    effects(causal, page)?;
    page.warnings(&causal.warnings)
}

fn fixes(causal: &Causal, page: &mut Page) -> Result<()> {
    let Fixes { fixes, fixes_together, point, .. } = &causal.fixes;
    let Some(result) = causal.points.iter().find(|it| Some(&it.point) == point.as_ref() && !fixes.is_empty()) else {
        return Ok(());
    };
    let most = page.options.limit.unwrap_or(DEFAULT_FIXES);
    page.heading("Fixes")?;
    fixes
        .iter()
        .take(most)
        .zip(1..)
        .try_for_each(|(it, rank)| page.fix(rank, it, &findings::fix_outcome(result, it)))?;
    page.left_out(fixes.len(), most)?;
    if fixes.iter().any(|it| matches!(it.kind, FixKind::Memoize | FixKind::Cache)) {
        page.paragraph(
            Style::Faint,
            "  ",
            "Callers share a result that is kept, so check that none of them changes it.",
        )?;
    }
    fixes_together.iter().try_for_each(|effect| {
        let but = if fixes.iter().any(|it| it.kind == FixKind::Index) { ", but for the indexes" } else { "" };
        page.gap()?;
        page.paragraph(
            Style::Strong,
            "  ",
            &format!("All together{but}: {} [replayed].", findings::outcome(result, *effect)),
        )
    })
}

fn point(result: &PointResult, has_fixes: bool, page: &mut Page) -> Result<()> {
    page.heading(&format!("{}: {}", result.point.title(), findings::pace(result)))?;
    let with = |verdict| result.targets.iter().filter(move |target| target.verdict == verdict);
    let (hot, cold): (Vec<_>, Vec<_>) = with(Verdict::NoGain).partition(|it| it.share >= HOT_SHARE);
    let sections = [
        ("Would pay", Style::Good, with(Verdict::Pays).collect()),
        ("Can't tell", Style::Plain, with(Verdict::CantTell).collect()),
        ("Looks hot, but would gain little or nothing", Style::Plain, hot),
        ("Would gain little or nothing", Style::Plain, cold),
    ];
    let mut ranks = 1..;
    for (title, style, targets) in sections.iter().filter(|(_, _, targets)| !targets.is_empty()) {
        page.heading(&format!("  {title}"))?;
        let usual = if *style == Style::Good { DEFAULT_PAYING[usize::from(has_fixes)] } else { DEFAULT_OTHERS };
        let most = page.options.limit.unwrap_or(if page.options.targets.is_empty() { usual } else { usize::MAX });
        targets.iter().take(most).zip(&mut ranks).try_for_each(|(it, rank)| target(rank, *style, result, it, page))?;
        page.left_out(targets.len(), most)?;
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
    let Fixes { repeated_queries, point, unit, .. } = &causal.fixes;
    let Some(point) =
        point.as_ref().or(causal.points.first().map(|it| &it.point)).filter(|_| !repeated_queries.is_empty())
    else {
        return Ok(());
    };
    page.heading("Repeated queries (N+1)")?;
    for query in repeated_queries.iter().take(page.options.limit.unwrap_or(DEFAULT_PAYING[1])) {
        let [statement, count] = findings::repeated(point, unit, query, &page.options.directory);
        page.line(Style::Plain, &format!("  {statement}"))?;
        page.paragraph(Style::Plain, "      ", &count)?;
    }
    Ok(())
}

fn target(rank: usize, style: Style, result: &PointResult, target: &TargetResult, page: &mut Page) -> Result<()> {
    let directory = &page.options.directory;
    page.paragraph(style, &format!("  {rank:>2}. "), &findings::claim(result, target, directory))?;
    if let Some(query) =
        target.name.as_ref().filter(|name| target.kind == "query" && words::short_sql(name).contains('…'))
    {
        page.paragraph(Style::Faint, INDENT, query)?;
    }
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
    let style = if result.targets.iter().any(|it| it.verdict == Verdict::Pays) { Style::Good } else { Style::Faint };
    findings::best_change(result, &page.options.directory)
        .iter()
        .try_for_each(|text| page.paragraph(style, INDENT, text))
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
            &format!("{:.1} threads on average wait for {} at {place}", wait.share, findings::blocker(wait)),
        )?;
    }
    if let Some(gvl) = causal.gvl.as_ref().filter(|it| it.queue >= 0.05 || !it.advice.is_empty()) {
        page.heading("Threads and the GVL")?;
        page.paragraph(Style::Plain, "  ", &findings::gvl(gvl))?;
        if !gvl.advice.is_empty() {
            page.paragraph(Style::Plain, "  ", &format!("{} corkscrews plan has the details.", gvl.advice))?;
        }
    }
    Ok(())
}
