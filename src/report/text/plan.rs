//! A plan: the setting to choose, and then every setting that was replayed.

use std::io::{Result, Write};

use super::page::{Page, Style};
use crate::Nanos;
use crate::analysis::plan::{Plan, Row};
use crate::report::{Options, findings};
use crate::words::{bytes, counted, duration};

pub fn write_plan(plan: &Plan, yjit: Option<&str>, options: &Options, out: &mut dyn Write) -> Result<()> {
    let mut page = Page::new(options, crate::model::Kind::Causal, out);
    page.paragraph(Style::Strong, "", &findings::recommendation(plan))?;
    findings::configuration(plan).iter().try_for_each(|line| page.line(Style::Good, &format!("  {line}")))?;
    let recorded = findings::setting(plan, plan.recorded.threads, plan.recorded.workers);
    let cores = counted(plan.cores as u64, "core");
    if let Some(length) = plan.recorded.duration_ns {
        page.heading(&format!("Replayed for {cores}, from {recorded} in {}", duration(length)))?;
        write_processes(plan, &mut page)?;
    } else {
        let (rate, yjit) = (plan.recorded.per_second, yjit.unwrap_or("unknown"));
        page.heading(&format!("Replayed for {cores}, from {recorded} at {rate:.1} a second, YJIT {yjit}"))?;
        write_settings(plan, &mut page)?;
    }
    page.heading("It assumes")?;
    plan.assumptions.iter().try_for_each(|text| page.paragraph(Style::Faint, "  - ", text))?;
    page.warnings(&plan.warnings)
}

fn write_processes(plan: &Plan, page: &mut Page) -> Result<()> {
    let row = |(place, it): (usize, &Row)| {
        let at = |rate: f64| duration((it.duration_ns.unwrap_or(0) as f64 * it.per_second / rate) as Nanos);
        let range = format!("({} to {})", at(it.high), at(it.low));
        let style = if plan.recommended == Some(place) { Style::Good } else { Style::Plain };
        (style, vec![it.workers.to_string(), at(it.per_second), range, bytes(it.memory_bytes), String::new()])
    };
    page.table(&["Processes", "Whole run", "", "Memory", ""], plan.settings.iter().enumerate().map(row))
}

fn write_settings(plan: &Plan, page: &mut Page) -> Result<()> {
    let row = |(place, it): (usize, &Row)| {
        let latency = |time: Option<_>| time.map_or_else(|| "-".into(), duration);
        let is_chosen = plan.recommended == Some(place);
        let note = match plan.rate {
            Some(_) if !it.can_serve => "can't serve that rate".into(),
            Some(_) => format!("room for {:.1} a second", it.capacity_per_second),
            None => if is_chosen { "recommended" } else { "" }.into(),
        };
        let rate = [format!("{:.1}", it.per_second), format!("({:.1} to {:.1})", it.low, it.high)];
        let rest = [
            latency(it.p50_ns),
            latency(it.p99_ns),
            format!("{:.0}%", 100.0 * it.gvl_busy),
            bytes(it.memory_bytes),
            note,
        ];
        (
            if is_chosen { Style::Good } else { Style::Plain },
            [&[it.workers.to_string(), it.threads.to_string()][..], &rate, &rest].concat(),
        )
    };
    let headings = ["Workers", "Threads", "A second", "", "p50", "p99", "GVL busy", "Memory", ""];
    page.table(&headings, plan.settings.iter().enumerate().map(row))
}
