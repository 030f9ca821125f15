//! Causal results in sentences, for text and HTML alike.

use crate::SECOND;
use crate::analysis::causal::{Causal, CurvePoint, Evidence, Gvl, PointResult, RepeatedQuery, TargetResult};
use crate::analysis::plan::{Plan, Row};
use crate::experiment::estimate::Verdict;
use crate::model::{Point, PointType, Target};
use crate::words::{self, change, counted, duration};

/// A target that takes this share of the time would stand out in an ordinary profile.
pub const HOT_SHARE: f64 = 0.15;
/// Advice to run longer than this helps nobody.
const LONGEST_ADVISED: i64 = 600;
/// When the best gain is below this, the cost is spread over many things.
const SMALL_GAIN: f64 = 5.0;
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
    let what = words::target(&target.target, directory);
    if !at.is_estimate() {
        return format!("{what}: one experiment so far, which is no estimate");
    }
    if let Target::Threads { count } = target.target {
        let (gain, unit, interval) =
            (change(point, at.gain), words::unit(point), words::interval(point, at.low, at.high));
        return format!("{gain} {unit} {interval} with {count} threads in each process [tested]");
    }
    let less = if at.speedup == 100 { "no time".into() } else { format!("{}% less time", at.speedup) };
    let (gain, unit, interval) = (change(point, at.gain), words::unit(point), words::interval(point, at.low, at.high));
    format!("{gain} {unit} {interval} if {what} took {less} [{}]", evidence(at))
}

pub fn evidence(at: &CurvePoint) -> &'static str {
    if at.evidence == Evidence::Replay { "replayed" } else { "tested" }
}

/// What stands under the title: how the figures were had.
pub fn method(causal: &Causal) -> String {
    let replay = causal
        .replay
        .as_ref()
        .map(|it| format!("{} replayed (within {:.1}% of the recording), ", duration(it.time_ns), it.error.abs()));
    format!("{}{}", replay.unwrap_or_default(), counted(causal.experiments as u64, "experiment"))
}

/// What follows a point's list.
pub fn conclusions(result: &PointResult) -> Vec<String> {
    let point = &result.point;
    let together = result.together.as_ref().map(|it| {
        let (gain, interval) = (change(point, it.effect.gain), words::interval(point, it.effect.low, it.effect.high));
        format!("The first {} together: {gain} {} {interval} [replayed].", it.count, words::unit(point))
    });
    let is_small = |it: &TargetResult| {
        it.headline().is_some_and(|at| at.is_estimate() && at.high < 2.0 * SMALL_GAIN && at.gain < SMALL_GAIN)
    };
    let spread = (result.targets.len() > 2 && result.targets.iter().all(is_small))
        .then(|| "No single change is worth much: the cost is spread thinly. A setting may give more.".into());
    let queue = (point.name == "requests" && point.kind == PointType::Latency)
        .then(|| "Latency runs from when a thread takes the request. It leaves out the accept queue.".into());
    [together, spread, queue].into_iter().flatten().collect()
}

pub fn repeated(point: &Point, query: &RepeatedQuery, directory: &str) -> [String; 2] {
    let (unit, times) = (words::visit(point), query.per_request);
    let cached = if query.cached_per_request >= 0.5 {
        format!(" ({:.0} cached)", query.cached_per_request)
    } else {
        String::new()
    };
    let place = query
        .file
        .as_ref()
        .zip(query.line)
        .map(|(file, line)| format!(" at {}", words::location(file, line, directory)));
    let batched = query.batched.map(|it| {
        format!(" Batching the queries alone: {} {} [replayed].", change(point, it.gain), words::unit(point))
    });
    let share = 100.0 * query.share_of_requests;
    let count = format!("{times:.0} times a {unit}{cached}, in {share:.0}% of {unit}s{}.", place.unwrap_or_default());
    [words::short_sql(&query.name), count + &batched.unwrap_or_default()]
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
    let waits = target.waits_per_visit.filter(|waits| pays && *waits >= 1.5 && target.kind == "wait").map(|waits| {
        let advice = if waits >= MANY_WAITS { ": if that is one query for each row (N+1), batch them" } else { "" };
        format!("It waits about {waits:.0} times for each {}{advice}.", words::visit(point))
    });
    let other =
        target.headline().and_then(|at| if at.evidence == Evidence::Replay { target.tested } else { target.replayed });
    let other = other.filter(CurvePoint::is_estimate).map(|at| {
        let how = if at.evidence == Evidence::Replay {
            "Replayed".into()
        } else {
            format!("Tested {} times", at.experiments)
        };
        format!("{how}: {} {}.", change(point, at.gain), words::interval(point, at.low, at.high))
    });
    let ranks: Vec<_> = target.overlaps.iter().map(|place| (place + 1).to_string()).collect();
    let overlaps =
        (!ranks.is_empty()).then(|| format!("It overlaps {}, so their gains do not add up.", ranks.join(" and ")));
    [outlook(point, target), other, overlaps, percentiles, holder, waits].into_iter().flatten().collect()
}

fn outlook(point: &Point, target: &TargetResult) -> Option<String> {
    match target.verdict {
        Verdict::Pays => {
            let curve: Vec<_> = target.curve.iter().filter(|at| at.is_estimate()).collect();
            let last = curve.last().filter(|_| curve.len() > 1)?;
            let steps = curve.iter().map(|at| match at.speedup {
                100 => format!("removed: {}", change(point, at.gain)),
                speedup => format!("{speedup}% less: {}", change(point, at.gain)),
            });
            let shape = match target.flattens_at {
                Some(speedup) => format!(" Flattens by {speedup}%."),
                None if target.keeps_rising && last.speedup < 100 => format!(" No flattening up to {}%.", last.speedup),
                None => String::new(),
            };
            Some(format!("{}.{shape}", steps.collect::<Vec<_>>().join(", ")))
        }
        Verdict::CantTell => {
            let seconds = target.more_ns?.div_euclid(SECOND) + 1;
            Some(match seconds {
                ..=LONGEST_ADVISED => format!("Run about {seconds} s longer for a verdict."),
                _ => "Experiments would take too long to settle it.".into(),
            })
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
    format!("Busy {busy:.0}% of the time. {threads:.1} threads on average queue for it{}.", queue.unwrap_or_default())
}

pub fn setting(threads: usize, workers: usize) -> String {
    format!("{} of {}", counted(workers as u64, "worker"), counted(threads as u64, "thread"))
}

pub fn recommendation(plan: &Plan) -> String {
    let Some(best) = plan.recommended.map(|place| &plan.settings[place]) else {
        return "None of these settings can serve that rate.".into();
    };
    let (chosen, cores) = (setting(best.threads, best.workers), counted(plan.cores as u64, "core"));
    match plan.rate.zip(best.p99_ns) {
        Some((rate, p99)) => {
            format!("Use {chosen} on {cores}: at {rate} a second, p99 is about {} [replayed].", duration(p99))
        }
        None => format!(
            "Use {chosen} on {cores}: about {:.1} a second ({:.1} to {:.1}), where this run had {:.1} [replayed].",
            best.per_second, best.low, best.high, plan.recorded.per_second
        ),
    }
}

/// The lines to paste.
pub fn configuration(plan: &Plan) -> Vec<String> {
    let Some(Row { threads, workers, .. }) = plan.recommended.map(|place| &plan.settings[place]) else {
        return Vec::new();
    };
    match plan.of.as_str() {
        "requests" => vec![
            "# config/puma.rb".into(),
            format!("workers {}", if *workers > 1 { *workers } else { 0 }),
            format!("threads {threads}, {threads}"),
        ],
        "jobs" => vec![
            format!("# config/sidekiq.yml, for {}", counted(*workers as u64, "process")),
            format!(":concurrency: {threads}"),
        ],
        _ => Vec::new(),
    }
}
