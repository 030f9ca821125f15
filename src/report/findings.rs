//! Causal results in sentences, for text and HTML alike.

mod plan;

use crate::analysis::causal::{Blocked, Causal, CurvePoint, Evidence, Gvl, Part, PointResult, TargetResult};
use crate::analysis::effect::Effect;
use crate::analysis::fixes::{Fix, FixKind, RepeatedQuery};
use crate::analysis::requests::Difference;
use crate::analysis::requests::{Figures, Repeated, Request, SlowRoute};
use crate::experiment::estimate::Verdict;
use crate::model::sql::Statement;
use crate::model::units::Listing;
use crate::model::{Point, PointType, Target};
use crate::words::{self, change, counted, duration};
use crate::{Nanos, SECOND};
pub use plan::{configuration, recommendation, setting};

/// A target that takes this share of the time would stand out in an ordinary profile.
pub const HOT_SHARE: f64 = 0.15;
/// Advice to run longer than this helps nobody.
const LONGEST_ADVISED: i64 = 600;
/// When the best gain is below this, the cost is spread over many things.
const SMALL_GAIN: f64 = 5.0;
pub fn pace(result: &PointResult) -> String {
    if let Some(length) = run_length(result) {
        let runs = (result.visits > 1).then(|| format!(", the mean of {} runs", result.visits));
        return format!("{}{}", duration(length), runs.unwrap_or_default());
    }
    let pace = result.baseline_ns.filter(|time| *time > 0).map(|time| match result.point.kind {
        PointType::Throughput => {
            format!(", {:.1} {}", SECOND as f64 / time as f64, words::unit(&result.point))
        }
        PointType::Latency => format!(", mean {}", duration(time)),
    });
    let tail =
        result.p50_ns.zip(result.p99_ns).map(|(p50, p99)| format!(", p50 {}, p99 {}", duration(p50), duration(p99)));
    format!(
        "{}{}{}",
        counted(result.visits, words::visit(&result.point)),
        pace.unwrap_or_default(),
        tail.unwrap_or_default()
    )
}

fn run_length(result: &PointResult) -> Option<Nanos> {
    result.baseline_ns.filter(|_| result.point == Point::whole_run())
}

/// "+40% requests/s (+35% to +46%)", or for a whole run "3.20 s to 2.10 s, -34% (-38% to -31%)".
pub fn outcome(result: &PointResult, Effect { gain, low, high }: Effect) -> String {
    let (point, interval) = (&result.point, words::interval(&result.point, low, high));
    match run_length(result) {
        Some(length) => {
            let after = (length as f64 * (1.0 - gain / 100.0)) as Nanos;
            format!("{} to {}, {} {interval}", duration(length), duration(after), change(point, gain))
        }
        None => format!("{} {} {interval}", change(point, gain), words::unit(point)),
    }
}

/// What it is, and for a wait what that is for.
pub fn subject(target: &TargetResult, directory: &str) -> String {
    let (what, reasons) = (words::target(&target.target, directory), &target.reasons);
    match (what.strip_prefix("the wait "), &reasons.waits_for) {
        (Some(place), _) if reasons.is_native_work => format!("the native work {place}"),
        (Some(place), Some(cause)) if cause == "a sleep" => format!("the sleep {place}"),
        (Some(place), Some(cause)) => format!("the wait for {cause} {place}"),
        _ => what,
    }
}

pub fn claim(result: &PointResult, target: &TargetResult, directory: &str) -> String {
    let what = subject(target, directory);
    let Some(at) = target.headline() else { return format!("{what}: no verdict") };
    let outcome = outcome(result, Effect { gain: at.gain, low: at.low, high: at.high });
    match (&target.target, at.speedup) {
        _ if !at.is_estimate() => format!("{what}: one experiment so far, which is no estimate"),
        (Target::Threads { count }, _) => format!("{outcome} with {count} threads in each process [tested]"),
        (_, 100) => format!("{outcome} if {what} took no time [{}]", evidence(at)),
        (_, speedup) => format!("{outcome} if {what} took {speedup}% less time [{}]", evidence(at)),
    }
}

/// What to do, without its gain.
pub fn action(fix: &Fix) -> String {
    let name = &fix.name;
    match fix.kind {
        FixKind::Batch if name.contains(' ') => {
            format!("Batch the reads of {}", Statement::of(name).table().unwrap_or(name))
        }
        FixKind::Batch => format!("Batch the loads of {name}"),
        FixKind::Memoize => format!("Memoize {name}"),
        FixKind::Cache => format!("Cache {name}"),
        FixKind::DropPreload => format!("Stop preloading {name}"),
        FixKind::Index => format!("Add an index on {name}"),
    }
}

pub fn fix_outcome(result: &PointResult, fix: &Fix) -> String {
    format!("{}{} [replayed]", if fix.kind == FixKind::Index { "at best " } else { "" }, outcome(result, fix.effect))
}

pub fn evidence(at: &CurvePoint) -> &'static str {
    if at.evidence == Evidence::Replay { "replayed" } else { "tested" }
}

/// What stands under the title: how the figures were had.
pub fn method(causal: &Causal) -> String {
    let replay = causal.replay.as_ref().map(|it| {
        let part = match causal.points[causal.lead].point == Point::whole_run() {
            true => "the answers cover the whole run".into(),
            false => format!("the answers cover {} of it ({:.0}%)", duration(it.time_ns), 100.0 * it.covers),
        };
        format!("{part}, replayed to within {:.1}%", it.error.abs())
    });
    let experiments =
        (causal.experiments > 0 || replay.is_none()).then(|| counted(causal.experiments as u64, "experiment"));
    [replay, experiments].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What follows a point's list.
pub fn conclusions(result: &PointResult) -> Vec<String> {
    let point = &result.point;
    let together = result
        .together
        .as_ref()
        .map(|it| format!("The first {} together: {} [replayed].", it.count, outcome(result, it.effect)));
    let is_small = |it: &TargetResult| {
        it.headline().is_some_and(|at| at.is_estimate() && at.high < 2.0 * SMALL_GAIN && at.gain < SMALL_GAIN)
    };
    let spread = (result.targets.len() > 2 && result.targets.iter().all(is_small))
        .then(|| "No single change is worth much: the cost is spread thinly. A setting may give more.".into());
    let queue = (point.name == "requests" && point.kind == PointType::Latency)
        .then(|| "Latency runs from when a thread takes the request. It leaves out the accept queue.".into());
    [together, spread, queue].into_iter().flatten().collect()
}

pub fn repeated(point: &Point, unit: &str, query: &RepeatedQuery, directory: &str) -> [String; 2] {
    let times = query.per_request;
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
    let batched =
        query.batched.map(|it| format!(" Batched: {} {} [replayed].", change(point, it.gain), words::unit(point)));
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
    // An experiment that cannot tell adds nothing to a replay that can.
    let adds = |it: &CurvePoint| {
        it.verdict() != Verdict::CantTell || target.replayed.is_some_and(|other| it.contradicts(&other))
    };
    let other = target
        .headline()
        .and_then(|at| if at.evidence == Evidence::Replay { target.tested.filter(adds) } else { target.replayed });
    let other = other.map(|at| {
        let how = if at.evidence == Evidence::Replay {
            "Replayed".into()
        } else {
            format!("Tested {} times", at.experiments)
        };
        format!("{how}: {} {}.", change(point, at.gain), words::interval(point, at.low, at.high))
    });
    let why = (target.verdict != Verdict::NoGain).then(|| why(point, target, directory)).filter(|it| !it.is_empty());
    let ranks: Vec<_> = target.overlaps.iter().map(|place| (place + 1).to_string()).collect();
    let overlaps =
        (!ranks.is_empty()).then(|| format!("It overlaps {}, so their gains do not add up.", words::list(&ranks)));
    [why, outlook(point, target), other, overlaps, percentiles, holder].into_iter().flatten().collect()
}

/// Why it is slow.
pub fn why(point: &Point, target: &TargetResult, directory: &str) -> String {
    let (reasons, unit) = (&target.reasons, if *point == Point::whole_run() { "run" } else { words::visit(point) });
    let times = |count: f64| if count < 9.95 { format!("{count:.1}") } else { words::count(count.round() as u64) };
    let calls = reasons.calls_per_visit.map(|count| format!("{} calls a {unit}.", times(count)));
    let waits = reasons
        .waits_per_visit
        .filter(|it| *it >= 1.5 && target.kind == "wait")
        .map(|it| format!("{} waits a {unit}.", times(it)));
    let database = reasons
        .database_share
        .map(|share| format!("{:.0}% of its time is the database's, and the rest Ruby's.", 100.0 * share));
    let cause = reasons
        .waits_for
        .as_ref()
        .filter(|_| !["wait", "query"].contains(&target.kind))
        .map(|it| format!("It mostly waits for {it}."));
    let part = |it: &Part| {
        let place = it.file.as_ref().zip(it.line).map(|(file, line)| {
            match target.file.as_ref() == Some(file) && target.kind != "query" {
                true => format!("line {line}"),
                false => words::location(file, line, directory),
            }
        });
        let name = it.name.as_ref().map(|name| words::short_sql(name));
        format!("{} {:.0}%", [place, name].into_iter().flatten().collect::<Vec<_>>().join(" "), 100.0 * it.share)
    };
    let listed = |lead: &str, parts: &[Part]| {
        (!parts.is_empty()).then(|| format!("{lead}: {}.", parts.iter().map(part).collect::<Vec<_>>().join(", ")))
    };
    let callers = listed(if target.kind == "gc" { "Set off at" } else { "Called from" }, &reasons.callers);
    [calls.or(waits), database, cause, listed("Dearest", &reasons.parts), callers]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

/// A route's own code comes first.
pub fn best_change(result: &PointResult, directory: &str) -> Vec<String> {
    let best = |in_other_routes| {
        result.targets.iter().find(|it| it.verdict == Verdict::Pays && it.in_other_routes == in_other_routes)
    };
    let gain = |it: Option<&TargetResult>| it.and_then(TargetResult::headline).map_or(0.0, |at| at.gain);
    let own = best(false).map_or_else(
        || format!("No change{} is known to pay.", if best(true).is_some() { " to its own code" } else { "" }),
        |it| claim(result, it, directory),
    );
    let other = best(true).filter(|_| gain(best(true)) > gain(best(false)));
    [Some(own), other.map(|it| format!("Other routes' work delays it: {}", claim(result, it, directory)))]
        .into_iter()
        .flatten()
        .collect()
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
            let steps: Vec<_> = steps.collect();
            // A straight line needs only its end.
            let slope = |at: &CurvePoint| at.gain / f64::from(at.speedup);
            if last.speedup == 100 && curve.iter().all(|at| (slope(at) - slope(last)).abs() <= 0.1 * slope(last)) {
                return Some(format!("Removed: {}.", change(point, last.gain)));
            }
            let shape = match target.flattens_at {
                Some(speedup) => format!(" Flattens by {speedup}%."),
                None if target.keeps_rising && last.speedup < 100 => format!(" No flattening up to {}%.", last.speedup),
                None => String::new(),
            };
            Some(format!("{}.{shape}", steps.join(", ")))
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

pub fn request(figures: &Figures) -> String {
    let Listing { id, name, of, status, .. } = &figures.listing;
    let status = status.map(|code| format!(", status {code}")).or(figures.listing.failed.then(|| ", failed".into()));
    let loading =
        (figures.loading_ns > 0).then(|| format!(", and {} more in loading code", duration(figures.loading_ns)));
    let (noun, own) = (of.trim_end_matches('s'), duration(figures.own_time()));
    let queries = counted(figures.listing.queries.into(), "query");
    format!(
        "{name} ({noun} {id}{}) took {own}{}, with {queries}.",
        status.unwrap_or_default(),
        loading.unwrap_or_default()
    )
}

pub fn saving(request: &Request, fix: &Fix) -> String {
    let [saving, least, most] = request.saving(fix).map(duration);
    format!("saves {}{saving} ({least} to {most}) [replayed]", if fix.kind == FixKind::Index { "at best " } else { "" })
}

pub fn repeated_in_request(query: &Repeated, directory: &str) -> String {
    let place = query
        .file
        .as_ref()
        .zip(query.line)
        .map(|(file, line)| format!(" at {}", words::location(file, line, directory)));
    format!(
        "{} times, {} in all{}: {}",
        query.count,
        duration(query.time_ns),
        place.unwrap_or_default(),
        words::short_sql(&query.name)
    )
}

/// The route's figures, and where the difference lies.
pub fn slow_route(SlowRoute { name, slow, usual, slowest, differences }: &SlowRoute, directory: &str) -> [String; 2] {
    let queries = ((slow.queries - usual.queries).abs() >= 1.0)
        .then(|| format!(", with {:.0} queries against {:.0}", slow.queries, usual.queries));
    let part = |it: &Difference| {
        let place =
            it.file.as_ref().zip(it.line).map(|(file, line)| format!(" at {}", words::location(file, line, directory)));
        format!(
            "{} more in {}{}",
            duration(it.slow_ns - it.usual_ns),
            words::short_sql(&it.name),
            place.unwrap_or_default()
        )
    };
    let ([slow_time, usual_time], count) = ([slow, usual].map(|it| duration(it.duration_ns)), slow.count);
    [
        format!(
            "{name}: its {count} slowest took {slow_time} against the usual {usual_time}{} (see {slowest}).",
            queries.unwrap_or_default()
        ),
        format!("{}.", differences.iter().map(part).collect::<Vec<_>>().join("; ")),
    ]
}

pub fn blocker(wait: &Blocked) -> String {
    match wait.waits_for.as_deref() {
        Some("the logger") => "the logger's lock".into(),
        Some(other) => other.into(),
        None => "a lock, queue or thread".into(),
    }
}

pub fn gvl(gvl: &Gvl) -> String {
    let queue = gvl.queue_ns_per_visit.map(|time| format!(", {} for each visit", duration(time)));
    let (busy, threads) = (100.0 * gvl.busy, gvl.queue);
    format!("Busy {busy:.0}% of the time. {threads:.1} threads on average queue for it{}.", queue.unwrap_or_default())
}
