//! The causal report as text: what pays, what is still open, and what only looks hot.

use std::io::{Result, Write};

use super::Options;
use super::words::{self, change, counted, duration, printable};
use crate::SECOND;
use crate::analysis::causal::{Causal, CurvePoint, PointResult, TargetResult};
use crate::causal::estimate::Verdict;
use crate::profile::{Point, PointType};
use crate::store::load::Recording;

/// A target that takes this share of the time would stand out in an ordinary profile.
const HOT_SHARE: f64 = 0.15;
const MOST_BLOCKED: usize = 3;

pub fn write(
    recording: &Recording,
    causal: &Causal,
    options: &Options,
    out: &mut dyn Write,
) -> Result<()> {
    let experiments = counted(causal.experiments as u64, "experiment");
    writeln!(out, "Causal profile of {}", printable(&recording.header.command))?;
    writeln!(out, "{}, {experiments}", duration(recording.duration))?;
    let mut text = Text { out, directory: &options.directory };
    causal.points.iter().try_for_each(|point| text.point(point))?;
    text.effects(causal)?;
    for warning in &causal.warnings {
        writeln!(text.out, "\nWarning: {}", printable(warning))?;
    }
    Ok(())
}

struct Text<'a> {
    out: &'a mut dyn Write,
    directory: &'a str,
}

impl Text<'_> {
    fn point(&mut self, result: &PointResult) -> Result<()> {
        let point = &result.point;
        let (name, visits) = (printable(&point.name), counted(result.visits, "visit"));
        let pace = result.baseline_ns.filter(|time| *time > 0).map(|time| match point.kind {
            PointType::Throughput => {
                format!(", {:.1} {}", SECOND as f64 / time as f64, words::unit(point))
            }
            PointType::Latency => format!(", {} each", duration(time)),
        });
        let kind = if point.kind == PointType::Throughput { "Throughput" } else { "Latency" };
        writeln!(self.out, "\n{kind} at \"{name}\": {visits}{}", pace.unwrap_or_default())?;

        let with = |verdict| result.targets.iter().filter(move |target| target.verdict == verdict);
        let (hot, cold): (Vec<_>, Vec<_>) =
            with(Verdict::NoGain).partition(|it| it.share >= HOT_SHARE);
        let sections = [
            ("Would pay", with(Verdict::Pays).collect()),
            ("Can't tell yet", with(Verdict::CantTell).collect()),
            ("Looks hot, but would gain nothing", hot),
            ("Would gain nothing", cold),
        ];
        let mut rank = 0;
        for (title, targets) in sections.iter().filter(|(_, targets)| !targets.is_empty()) {
            writeln!(self.out, "\n  {title}")?;
            for target in targets {
                rank += 1;
                self.target(rank, point, target)?;
            }
        }
        Ok(())
    }

    fn target(&mut self, rank: usize, point: &Point, target: &TargetResult) -> Result<()> {
        let Some(headline) = target.headline() else { return Ok(()) };
        let gain = format!("{} {}", change(point, headline.gain), words::unit(point));
        let (interval, speedup) = (interval(point, headline), target.speedup);
        writeln!(
            self.out,
            "  {rank:>2}. {gain} {interval} if {} took {speedup}% less time",
            words::target(&target.target, self.directory)
        )?;
        let source = target.source.as_deref().map(|source| format!("| {}", printable(source)));
        let warnings = target.warnings.iter().map(|warning| format!("Warning: {warning}"));
        for note in source.into_iter().chain(notes(point, target)).chain(warnings) {
            writeln!(self.out, "      {note}")?;
        }
        Ok(())
    }

    fn effects(&mut self, causal: &Causal) -> Result<()> {
        let blocked = causal.blocked.iter().take(MOST_BLOCKED).map(|wait| {
            (
                wait.share,
                format!(
                    "a lock, queue or thread at {}",
                    words::location(&wait.file, wait.line, self.directory)
                ),
            )
        });
        let gvl = (causal.gvl_queue >= 0.05).then(|| (causal.gvl_queue, "the GVL".into()));
        for (index, (threads, what)) in blocked.chain(gvl).enumerate() {
            if index == 0 {
                writeln!(self.out, "\nWaits caused by other code (no targets themselves)")?;
            }
            writeln!(self.out, "  {threads:>5.1} threads on average wait for {what}")?;
        }
        Ok(())
    }
}

fn interval(point: &Point, at: &CurvePoint) -> String {
    let (low, high) = (change(point, at.low), change(point, at.high));
    match point.kind {
        _ if at.experiments == 1 => "(one experiment)".into(),
        PointType::Throughput => format!("({low} to {high})"),
        PointType::Latency => format!("({high} to {low})"),
    }
}

fn notes(point: &Point, target: &TargetResult) -> Option<String> {
    match target.verdict {
        Verdict::Pays => {
            let last = target.curve.last().filter(|_| target.curve.len() > 1)?;
            let steps = target
                .curve
                .iter()
                .map(|at| format!("{}% less: {}", at.speedup, change(point, at.gain)));
            let shape = match target.flattens_at {
                Some(speedup) => format!("Flattens by {speedup}%."),
                None => format!("No flattening seen up to {}%.", last.speedup),
            };
            Some(format!("{}. {shape}", steps.collect::<Vec<_>>().join(", ")))
        }
        Verdict::CantTell => {
            let seconds = target.more_ns?.div_euclid(SECOND) + 1;
            Some(format!(
                "Run about {} s longer for a verdict.",
                words::count(seconds.unsigned_abs())
            ))
        }
        Verdict::NoGain if target.share > 1.0 => Some(format!(
            "{:.1} threads are in it on average, yet progress does not wait for them.",
            target.share
        )),
        Verdict::NoGain => (target.share >= HOT_SHARE).then(|| {
            format!(
                "It is busy {:.0}% of the time, yet progress does not wait for it.",
                100.0 * target.share
            )
        }),
    }
}
