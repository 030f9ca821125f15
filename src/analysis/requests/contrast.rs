//! What a route's slow requests do that its usual ones do not.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Nanos;
use crate::analysis::outside::waits_for;
use crate::analysis::units::{Index, is_in_experiment};
use crate::model::units::Unit;
use crate::model::{FrameId, StackId, Stacks, State};
use crate::store::load::Recording;

const FEWEST_REQUESTS: usize = 5;
/// The slow ones are at most one in this many, and take at least this many times the median.
const SLOW_ONE_IN: usize = 10;
const SLOW_FROM: f64 = 1.5;
const MOST_PARTS: usize = 3;
/// A part is named if it makes one in this many of the difference.
const NOTABLE_ONE_IN: Nanos = 8;
const MOST_ROUTES: usize = 20;

#[derive(Debug, Serialize)]
pub struct SlowRoute {
    pub name: String,
    pub slow: Group,
    pub usual: Group,
    /// The id of its slowest.
    pub slowest: u32,
    pub differences: Vec<Difference>,
}

/// The time and the queries are means.
#[derive(Debug, Serialize)]
pub struct Group {
    pub count: usize,
    pub duration_ns: Nanos,
    pub queries: f64,
}

/// The mean time in one part of the work.
#[derive(Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub slow_ns: Nanos,
    pub usual_ns: Nanos,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    name: String,
    site: Option<(FrameId, u32)>,
}

/// Those whose slow requests lose most time come first.
pub fn of(recording: &Recording) -> Vec<SlowRoute> {
    let (profile, mut routes) = (&recording.profile, BTreeMap::<_, Vec<usize>>::new());
    let counts =
        |unit: &Unit| unit.whole != "examples" && !unit.detail.has_failed && !is_in_experiment(recording, unit);
    for (place, unit) in profile.units.iter().enumerate().filter(|(_, unit)| counts(unit)) {
        routes.entry(unit.name()).or_default().push(place);
    }
    let mut routes: Vec<_> = routes.into_values().filter_map(|places| split(places, &profile.units)).collect();
    routes.sort_by_key(|[slow, _]| Reverse(slow.iter().map(|it| profile.units[*it].length()).sum::<Nanos>()));
    routes.truncate(MOST_ROUTES);
    let mut groups = vec![None; profile.units.len()];
    for (route, sides) in routes.iter().enumerate() {
        (0..2).for_each(|side| sides[side].iter().for_each(|unit| groups[*unit] = Some((route, side))));
    }
    let (index, mut times) = (Index::of(profile), vec![FxHashMap::<_, [Nanos; 2]>::default(); routes.len()]);
    for sample in profile.samples.iter().take_while(|_| !routes.is_empty()) {
        if let Some((route, side)) = index.unit_at(sample.thread, sample.middle()).and_then(|unit| groups[unit]) {
            times[route].entry((sample.stack, sample.state)).or_default()[side] += sample.weight;
        }
    }
    let route = |(sides, times): (&[Vec<usize>; 2], _)| {
        let [slow, usual] = sides.each_ref().map(|places| Group::of(places, &profile.units));
        let slowest = &profile.units[sides[0][0]];
        let differences = differences(times, &slow, &usual, &profile.stacks);
        SlowRoute { name: slowest.name().into(), slowest: slowest.id, differences, slow, usual }
    };
    routes.iter().zip(times).map(route).filter(|it| !it.differences.is_empty()).collect()
}

/// The slow ones, slowest first, and the middle half.
fn split(mut places: Vec<usize>, units: &[Unit]) -> Option<[Vec<usize>; 2]> {
    places.sort_by_key(|it| Reverse(units[*it].length()));
    let (count, median) = (places.len(), units[places[places.len() / 2]].length() as f64);
    let slow =
        places.iter().take(count.div_ceil(SLOW_ONE_IN)).filter(|it| units[**it].length() as f64 >= SLOW_FROM * median);
    let slow: Vec<_> = slow.copied().collect();
    (count >= FEWEST_REQUESTS && !slow.is_empty()).then(|| [slow, places[count / 4..count - count / 4].to_vec()])
}

impl Group {
    fn of(places: &[usize], units: &[Unit]) -> Self {
        let mean =
            |figure: fn(&Unit) -> f64| places.iter().map(|it| figure(&units[*it])).sum::<f64>() / places.len() as f64;
        Self {
            count: places.len(),
            duration_ns: mean(|it| it.length() as f64) as Nanos,
            queries: mean(|it| it.logged_queries().into()),
        }
    }
}

fn differences(
    times: FxHashMap<(StackId, State), [Nanos; 2]>,
    slow: &Group,
    usual: &Group,
    stacks: &Stacks,
) -> Vec<Difference> {
    let mut parts = BTreeMap::<Part, [Nanos; 2]>::new();
    for ((stack, state), [slow, usual]) in times {
        let sums = parts.entry(Part::of(stack, state, stacks)).or_default();
        *sums = [sums[0] + slow, sums[1] + usual];
    }
    let difference = |(Part { name, site }, [in_slow, in_usual]): (Part, [Nanos; 2])| {
        let (file, line) = site.map(|(frame, line)| (stacks.frame(frame).file.clone(), line)).unzip();
        Difference {
            name,
            file,
            line,
            slow_ns: in_slow / slow.count as Nanos,
            usual_ns: in_usual / usual.count as Nanos,
        }
    };
    let least = (slow.duration_ns - usual.duration_ns) / NOTABLE_ONE_IN;
    let mut notable: Vec<_> =
        parts.into_iter().map(difference).filter(|it| it.slow_ns - it.usual_ns >= least).collect();
    notable.sort_by_key(|it| it.usual_ns - it.slow_ns);
    notable.truncate(MOST_PARTS);
    notable
}

impl Part {
    fn of(stack: StackId, state: State, stacks: &Stacks) -> Self {
        let (site, top) = (stacks.sites(stack).next(), stacks.node(stack).map(|it| stacks.frame(it.frame)));
        let name = match (state, top.filter(|frame| frame.is_query())) {
            (State::Collecting, _) => return Self { name: "garbage collection".into(), site: None },
            (State::GvlWait, _) => return Self { name: "the queue for the GVL".into(), site: None },
            (_, Some(query)) => query.name.clone(),
            (State::OutsideWait | State::LockWait, _) => {
                waits_for(stack, stacks).map_or_else(|| "a wait".into(), |it| format!("waiting for {it}"))
            }
            _ => site.map_or_else(|| "library code".into(), |it| stacks.frame(it.frame).name.clone()),
        };
        Self { name, site: site.map(|it| (it.frame, it.line)) }
    }
}
