//! Where the figures are not the whole story.

use std::collections::{BTreeMap, BTreeSet};

use super::figures::{Figures, Measure, Series};
use crate::Nanos;
use crate::model::tuning::{FEWEST_PAIRS, MISS_FOR_METHOD, NOTABLE_LAG, NOTABLE_PARALLELISM, NOTABLE_WAITS};
use crate::stats::{MISS, Spread, student_t};
use crate::words::{self, duration};

pub const NO_REQUESTS: &str = "No request or job was counted, so whole runs are compared. That is fair only if the load is a fixed amount of work.";
const ADVICE: &str = "CPU time leaves that out: compare without --together too.";
const MOST_NAMED: usize = 5;

/// One pair's, by the method or query that waits.
pub type Waits = [BTreeMap<String, Nanos>; 2];

/// The mean difference, if it is no chance and at least `least` in size.
fn shift(pairs: &[(f64, f64)], least: f64, miss: f64) -> Option<f64> {
    let Spread { mean, standard_error, count } = Spread::of(&pairs.iter().map(|it| it.1 - it.0).collect::<Vec<_>>());
    let is_notable = count > 1 && mean.abs() > least.max(student_t(count - 1, miss) * standard_error);
    is_notable.then_some(mean)
}

/// On a busy machine any call that gives the GVL up may seem to wait, so each kind is judged apart from that noise.
/// Returns where, and the means.
fn changed_waits(waits: &[Waits], least: f64) -> Option<(String, [Nanos; 2])> {
    let judge = |name: Option<&String>| {
        let time = |run: &BTreeMap<_, Nanos>| name.map_or_else(|| run.values().sum(), |it| *run.get(it).unwrap_or(&0));
        let pairs: Vec<_> = waits.iter().map(|[old, new]| (time(old) as f64, time(new) as f64)).collect();
        let sums = pairs.iter().fold([0.0; 2], |sums, it| [sums[0] + it.0, sums[1] + it.1]);
        // One late wake-up widens an interval, and leaves no doubt about a wait that the other variant lacks.
        let is_always = |more: fn(&(f64, f64)) -> f64, other: f64| {
            pairs.len() >= FEWEST_PAIRS && pairs.iter().all(|it| more(it) > least.max(other))
        };
        let is_changed = shift(&pairs, least, MISS_FOR_METHOD).is_some()
            || is_always(|it| it.1 - it.0, sums[0])
            || is_always(|it| it.0 - it.1, sums[1]);
        let place = name.filter(|it| !it.is_empty()).map(|it| format!(" in {}", words::short_sql(it)));
        is_changed.then(|| (place.unwrap_or_default(), sums.map(|sum| (sum / pairs.len() as f64) as Nanos)))
    };
    let names: BTreeSet<_> = waits.iter().flatten().flat_map(BTreeMap::keys).collect();
    let changed = names.into_iter().filter_map(|name| judge(Some(name)));
    changed.max_by_key(|(_, [before, after])| after.abs_diff(*before)).or_else(|| judge(None))
}

/// On a shared core the later variant ends later by its extra CPU time, stretched by any neighbour. This is the rest.
fn lag([old, new]: &[Figures; 2]) -> Option<f64> {
    let (walls, cpus) = ([old[Measure::Wall]?, new[Measure::Wall]?], [old[Measure::Cpu]?, new[Measure::Cpu]?]);
    let stretch = (walls[0].min(walls[1]) / (2.0 * cpus[0].min(cpus[1])).max(1.0)).clamp(1.0, 3.0);
    Some(walls[1] - walls[0] - stretch * (cpus[1] - cpus[0]))
}

/// `each` is for a server's requests.
pub fn of_one_core(whole: &Series, each: Option<&Series>, waits: &[Waits]) -> Vec<String> {
    let (series, per) = each.map_or((whole, ""), |it| (it, " for each request or job"));
    let least = NOTABLE_WAITS * series.means(Measure::Cpu)[0];
    let waits = changed_waits(waits, least).map(|(place, means)| {
        let [before, after] = means.map(duration);
        format!("Waits{place} went from {before} to {after}{per}. {ADVICE}")
    });
    // It finds a wait outside Ruby too. The scheduler's own unfairness makes it the coarser.
    let lags: Vec<_> = whole.iter().filter_map(lag).map(|lag| (0.0, lag)).collect();
    let lag = shift(&lags, NOTABLE_LAG * series.means(Measure::Cpu)[0], MISS)
        .filter(|_| each.is_none() && waits.is_none())
        .map(|lag| {
            let (time, way) = (duration(lag.abs() as Nanos), if lag > 0.0 { "later" } else { "sooner" });
            format!("The new variant ended {time} {way} than its work explains, so waits may have changed. {ADVICE}")
        });
    let [before, after] = whole.means(Measure::Parallelism);
    let parallelism = shift(&whole.values(Measure::Parallelism), NOTABLE_PARALLELISM * before, MISS).map(|_| {
        format!(
            "Parallelism changed: {before:.1} processes or native threads worked at once, and now {after:.1}. {ADVICE}"
        )
    });
    [waits, lag, parallelism].into_iter().flatten().collect()
}

/// `seen` has each route's variants, as bits.
pub fn of_routes(seen: &BTreeMap<String, u8>) -> Vec<String> {
    let only = |(bit, age)| {
        let names: Vec<_> = seen.iter().filter(|(_, sides)| **sides == bit).map(|(name, _)| name.as_str()).collect();
        let shown =
            names.iter().take(MOST_NAMED).map(|name| if name.is_empty() { "requests with no route" } else { name });
        let list = words::list(shown.chain((names.len() > MOST_NAMED).then_some("more")));
        (!names.is_empty()).then(|| format!("Left out, since only the {age} variant answered them: {list}."))
    };
    [(1, "old"), (2, "new")].into_iter().filter_map(only).collect()
}

#[test]
fn a_short_new_wait_is_found_among_noisy_ones() {
    let run = |noise: Nanos, nap: Nanos| BTreeMap::from([("File.open".into(), noise), ("Kernel#sleep".into(), nap)]);
    let pairs = |naps: [Nanos; 3]| {
        [(90, 5), (3, 140), (60, 20)]
            .into_iter()
            .zip(naps)
            .map(|((old, new), nap)| [run(old, 0), run(new, nap)])
            .collect::<Vec<_>>()
    };
    assert_eq!(changed_waits(&pairs([12, 13, 50]), 4.0), Some((" in Kernel#sleep".into(), [0, 25])));
    assert_eq!(changed_waits(&pairs([0; 3]), 4.0), None);
}
