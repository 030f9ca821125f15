//! The flat tables of a trace or a sample recording, and its annotated source.

use std::collections::BTreeMap;
use std::io::Result;

use summary::GroupRow;

use super::page::{Page, Style, percent};
use super::requests;
use crate::Nanos;
use crate::analysis::summary::{self, AllocationRow, LineRow, MethodRow, Sampled, Summary};
use crate::analysis::tree::Tree;
use crate::model::State;
use crate::report::Report;
use crate::store::load::Recording;
use crate::words::{count, counted, duration};

/// The queue for the GVL is in the headline from one part in this many of the time.
const NOTABLE_QUEUE: Nanos = 20;
const MOST_THREADS: usize = 8;
const CONTEXT_LINES: u32 = 2;

pub fn write(report: &Report, tree: &Tree, page: &mut Page) -> Result<()> {
    let (recording, summary) = (&report.recording, report.summary(tree));
    let threads = counted(summary.threads.len() as u64, "thread");
    let Some(sampled) = &summary.sampled else {
        let calls = counted(summary.calls.unwrap_or(0), "call");
        page.title("Trace", recording, &format!("{threads}, {calls}, {} clock", summary.clock))?;
        groups(&summary, page)?;
        requests::means(&report.requests, false, page)?;
        methods(&summary, page)?;
        return call_cost(&summary, page);
    };
    if let Some(request) = &report.request {
        requests::one(request, recording, page)?;
        methods(&summary, page)?;
        return lines(sampled, summary.total_ns, page);
    }
    page.title("Samples", recording, &format!("{threads}, {} of CPU", duration(sampled.cpu_ns)))?;
    let queued = sampled.states.of(State::GvlWait);
    if queued > summary.total_ns / NOTABLE_QUEUE {
        let text =
            "of the time is in the queue for the GVL, behind other threads. It is billed to no method's self time.";
        page.paragraph(Style::Plain, "", &format!("{} {text}", percent(queued, summary.total_ns)))?;
    }
    groups(&summary, page)?;
    requests::means(&report.requests, true, page)?;
    requests::slowest(&report.requests, page)?;
    methods(&summary, page)?;
    lines(sampled, summary.total_ns, page)?;
    if !page.options.counts_objects() {
        states(&summary, sampled, page)?;
    }
    if !sampled.tags.is_empty() {
        page.heading("Tags")?;
        let rows: Vec<_> = (sampled.tags.iter().take(page.rows()))
            .map(|it| {
                vec![
                    percent(it.total_ns, summary.total_ns),
                    page.amount(it.total_ns),
                    format!("{}={}", it.key, it.value),
                ]
            })
            .collect();
        page.table(&["Share", "Total", "Tag"], rows.into_iter().map(|row| (Style::Plain, row)))?;
    }
    allocations(&sampled.allocations, page)
}

fn groups(summary: &Summary, page: &mut Page) -> Result<()> {
    let Some(key) = page.options.group_by.as_ref().filter(|_| !summary.groups.is_empty()) else { return Ok(()) };
    let row = |it: &GroupRow| {
        (Style::Plain, vec![percent(it.total_ns, summary.total_ns), page.amount(it.total_ns), it.name.into()])
    };
    let rows: Vec<_> = summary.groups.iter().take(page.rows()).map(row).collect();
    page.heading(&format!("By {key}"))?;
    page.table(&["Share", "Total", ""], rows)?;
    page.left_out(summary.groups.len(), page.rows())
}

fn methods(summary: &Summary, page: &mut Page) -> Result<()> {
    if summary.methods.is_empty() {
        return Ok(());
    }
    let row = |it: &MethodRow| {
        let sampled = || [it.gvl_ns, it.self_cpu_ns].map(|time| duration(time.unwrap_or(0))).into();
        let last: Vec<_> =
            it.calls.map_or_else(sampled, |calls| vec![if calls == 0 { String::new() } else { count(calls) }]);
        let [own, total] =
            [it.self_ns, it.total_ns].map(|weight| [percent(weight, summary.total_ns), page.amount(weight)]);
        (Style::Plain, [&own[..], &total, &last, &[page.method(it.name, it.file, it.line)]].concat())
    };
    let rows: Vec<_> = summary.methods.iter().take(page.rows()).map(row).collect();
    page.heading("Methods")?;
    let last = if summary.calls.is_some() { &["Calls"][..] } else { &["of it GVL wait", "Self CPU"] };
    page.table(&[&["", "Self", "", "Total"], last, &["Method"]].concat(), rows)?;
    page.left_out(summary.methods.len(), page.rows())
}

fn call_cost(summary: &Summary, page: &mut Page) -> Result<()> {
    let Some(cost) = summary.call_cost_ns else { return Ok(()) };
    let advice = if page.options.net { "That is taken out above." } else { "--net takes that out." };
    page.gap()?;
    page.paragraph(Style::Faint, "", &format!("Tracing added about {cost:.0} ns to each call. {advice}"))
}

fn lines(sampled: &Sampled, whole: Nanos, page: &mut Page) -> Result<()> {
    let row = |it: &LineRow| {
        let place = format!("{}  {}", page.location(it.file, it.line), it.source.unwrap_or_default());
        (Style::Plain, vec![percent(it.self_ns, whole), page.amount(it.self_ns), duration(it.gvl_ns), place])
    };
    let rows: Vec<_> = sampled.lines.iter().filter(|it| it.self_ns > 0).take(page.rows()).map(row).collect();
    if rows.is_empty() {
        return Ok(());
    }
    page.heading("Application lines, with the library time below them")?;
    page.table(&["", "Self", "GVL wait", "Line"], rows)
}

fn states(summary: &Summary, sampled: &Sampled, page: &mut Page) -> Result<()> {
    if summary.threads.is_empty() {
        return Ok(());
    }
    let row = |style, states: &summary::States, name: String| {
        let shares = State::ALL.map(|state| percent(states.of(state), states.total()));
        (style, [&[duration(states.total())][..], &shares, &[name]].concat())
    };
    let is_one_process = summary.threads.iter().all(|it| it.pid == summary.threads[0].pid);
    let busy = summary.threads.iter().filter(|it| summary.threads.len() > 1 && it.total_ns > summary.total_ns / 1000);
    let threads = busy.take(MOST_THREADS.min(page.rows())).map(|it| {
        row(
            Style::Plain,
            &it.states,
            if is_one_process { it.name.into() } else { format!("{} (pid {})", it.name, it.pid) },
        )
    });
    let rows: Vec<_> = [row(Style::Plain, &sampled.states, "(all)".into())].into_iter().chain(threads).collect();
    page.heading("Threads")?;
    page.table(&["Time", "Running", "GC", "GVL wait", "Lock/queue", "Outside wait", "Native work", "Thread"], rows)?;
    if sampled.idle_ns == 0 {
        return Ok(());
    }
    page.paragraph(
        Style::Faint,
        "  ",
        &format!("{} of idle time is set aside (--idle counts it).", duration(sampled.idle_ns)),
    )
}

pub fn allocations(allocations: &[AllocationRow], page: &mut Page) -> Result<()> {
    if allocations.is_empty() {
        return Ok(());
    }
    let whole: u64 = allocations.iter().map(|it| it.count).sum();
    let row = |it: &AllocationRow| {
        let place = it.file.map_or_else(|| "(no Ruby line)".into(), |file| page.location(file, it.line));
        let text = format!("{} at {place}  {}", it.class, it.source.unwrap_or_default());
        (Style::Plain, vec![percent(it.count as Nanos, whole as Nanos), count(it.count), text])
    };
    let rows: Vec<_> = allocations.iter().take(page.rows()).map(row).collect();
    page.heading("Allocations")?;
    page.table(&["", "Objects", "Class and line"], rows)
}

pub fn write_source(recording: &Recording, tree: &Tree, page: &mut Page) -> Result<()> {
    let (lines, whole) = (summary::lines(recording, tree), tree.whole().weight);
    page.title("Annotated source", recording, &counted(lines.len() as u64, "line"))?;
    let costs: BTreeMap<_, _> = lines.iter().map(|it| ((it.file, it.line), it)).collect();
    let mut files: Vec<(&str, Vec<u32>)> = Vec::new();
    for it in lines.iter().take(page.rows()) {
        let index = files.iter().position(|(file, _)| *file == it.file).unwrap_or_else(|| {
            files.push((it.file, Vec::new()));
            files.len() - 1
        });
        files[index].1.extend(it.line.saturating_sub(CONTEXT_LINES)..=it.line.saturating_add(CONTEXT_LINES));
    }
    for (file, mut numbers) in files {
        numbers.sort_unstable();
        numbers.dedup();
        let row = |line: u32| {
            let (cost, source) = (costs.get(&(file, line)), recording.source_line(file, line));
            let shares =
                cost.map(|it| [it.self_ns, it.total_ns].map(|weight| percent(weight, whole))).unwrap_or_default();
            let style = if cost.is_some() { Style::Plain } else { Style::Faint };
            let text = source.unwrap_or_default().replace('\t', "  ");
            (cost.is_some() || source.is_some()).then(|| (style, [&shares[..], &[line.to_string(), text]].concat()))
        };
        page.heading(page.location(file, 0).trim_end_matches(":0"))?;
        page.table(&["Self", "Total", "Line", ""], numbers.into_iter().filter_map(row))?;
    }
    Ok(())
}
