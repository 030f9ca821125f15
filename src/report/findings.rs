//! Causal results in sentences, for text and HTML alike.

use crate::SECOND;
use crate::analysis::causal::{Gvl, PointResult, TargetResult};
use crate::experiment::estimate::Verdict;
use crate::model::{Point, PointType};
use crate::words::{self, change, counted, duration};

/// A target that takes this share of the time would stand out in an ordinary profile.
pub const HOT_SHARE: f64 = 0.15;
/// This many waits at one line for each visit look like one query for each row.
const MANY_WAITS: f64 = 4.0;

pub fn pace(result: &PointResult) -> String {
    let pace = result.baseline_ns.filter(|time| *time > 0).map(|time| match result.point.kind {
        PointType::Throughput => {
            format!(", {:.1} {}", SECOND as f64 / time as f64, words::unit(&result.point))
        }
        PointType::Latency => format!(", mean {}", duration(time)),
    });
    let tail =
        result.p50_ns.zip(result.p99_ns).map(|(p50, p99)| format!(", p50 {}, p99 {}", duration(p50), duration(p99)));
    format!("{}{}{}", counted(result.visits, "visit"), pace.unwrap_or_default(), tail.unwrap_or_default())
}

pub fn claim(point: &Point, target: &TargetResult, directory: &str) -> String {
    let Some(at) = target.headline() else { return String::new() };
    let interval =
        if at.experiments == 1 { "(one experiment)".into() } else { words::interval(point, at.low, at.high) };
    let (gain, unit, what) = (change(point, at.gain), words::unit(point), words::target(&target.target, directory));
    format!("{gain} {unit} {interval} if {what} took {}% less time", at.speedup)
}

pub fn notes(point: &Point, target: &TargetResult, directory: &str) -> Vec<String> {
    let pays = target.verdict == Verdict::Pays;
    let percentiles = target.p50.zip(target.p99).filter(|_| pays).map(|(p50, p99)| {
        let [p50, p99] =
            [p50, p99].map(|it| format!("{} {}", change(point, it.gain), words::interval(point, it.low, it.high)));
        format!("p50 {p50}, p99 {p99}.")
    });
    let holder = target.holds.as_ref().filter(|_| pays).map(|it| {
        format!("It holds the {} taken at {} ({}).", it.kind, words::location(&it.file, it.line, directory), it.name)
    });
    let waits = target.waits_per_visit.filter(|waits| pays && *waits >= 1.5).map(|waits| {
        let advice = if waits >= MANY_WAITS { ": if that is one query for each row (N+1), batch them" } else { "" };
        format!("It waits about {waits:.0} times for each {}{advice}.", words::visit(point))
    });
    [outlook(point, target), percentiles, holder, waits].into_iter().flatten().collect()
}

fn outlook(point: &Point, target: &TargetResult) -> Option<String> {
    match target.verdict {
        Verdict::Pays => {
            let last = target.curve.last().filter(|_| target.curve.len() > 1)?;
            let steps = target.curve.iter().map(|at| format!("{}% less: {}", at.speedup, change(point, at.gain)));
            let shape = match target.flattens_at {
                Some(speedup) => format!("Flattens by {speedup}%."),
                None => format!("No flattening seen up to {}%.", last.speedup),
            };
            Some(format!("{}. {shape}", steps.collect::<Vec<_>>().join(", ")))
        }
        Verdict::CantTell => {
            let seconds = target.more_ns?.div_euclid(SECOND) + 1;
            Some(format!("Run about {} s longer for a verdict.", words::count(seconds.unsigned_abs())))
        }
        Verdict::NoGain if target.share > 1.0 => {
            Some(format!("{:.1} threads are in it on average, yet progress does not wait for them.", target.share))
        }
        Verdict::NoGain => (target.share >= HOT_SHARE).then(|| {
            format!("It is busy {:.0}% of the time, yet progress does not wait for it.", 100.0 * target.share)
        }),
    }
}

pub fn gvl(gvl: &Gvl) -> String {
    let queue = gvl.queue_ns_per_visit.map(|time| format!(", {} for each visit", duration(time)));
    let (busy, threads) = (100.0 * gvl.busy, gvl.queue);
    format!(
        "Busy {busy:.0}% of the time. {threads:.1} threads on average queue for it{}. {}",
        queue.unwrap_or_default(),
        gvl.advice
    )
}
