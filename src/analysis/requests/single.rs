//! One request, job or example by itself.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::narrowing::Samples;
use super::waterfall::{self, Row, Total};
use crate::Nanos;
use crate::analysis::fixes::{Fix, Fixes};
use crate::analysis::units;
use crate::model::sql::is_transaction;
use crate::model::tuning::MANY_QUERIES;
use crate::model::units::{Interval, IntervalKind, Listing, Unit};
use crate::replay::{Place, SingleReplay};
use crate::store::load::Recording;

#[derive(Debug, Serialize)]
pub struct Request {
    #[serde(flatten)]
    pub figures: Figures,
    /// The one before it, of the same route.
    pub previous: Option<Figures>,
    /// A gain is the percent less time for this one, replayed.
    pub fixes: Vec<Fix>,
    pub repeated_queries: Vec<Repeated>,
    pub waterfall: Vec<Row>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub listing: Listing,
    /// Of its duration, in loading or reloading code. It is sampled.
    pub loading_ns: Nanos,
    pub totals: Vec<Total>,
}

#[derive(Debug, Serialize)]
pub struct Repeated {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub count: usize,
    pub time_ns: Nanos,
}

impl Request {
    pub fn of(recording: &Recording, unit: &Unit) -> Self {
        let samples = Samples::of(&recording.profile, unit);
        let (figures, intervals, waterfall) = Figures::of(recording, unit, &samples);
        let is_earlier = |it: &&Unit| (&it.whole, it.name()) == (&unit.whole, unit.name()) && it.ended < unit.ended;
        let previous = recording.profile.units.iter().filter(is_earlier).max_by_key(|it| it.ended);
        let mut notes = doubts(recording, unit, &waterfall);
        let fixes = fixes(recording, unit, &intervals, &samples)
            .unwrap_or_else(|reason| (notes.push(reason.into()), Vec::new()).1);
        let previous = previous.map(|it| Figures::of(recording, it, &Samples::of(&recording.profile, it)).0);
        Self { figures, previous, fixes, repeated_queries: repeated(&waterfall), waterfall, notes }
    }

    /// What a fix would save: the likeliest, the least and the most.
    pub fn saving(&self, fix: &Fix) -> [Nanos; 3] {
        let length = self.figures.listing.duration_ns as f64;
        [fix.effect.gain, fix.effect.low, fix.effect.high].map(|gain| (length * gain.max(0.0) / 100.0) as Nanos)
    }
}

impl Figures {
    fn of(recording: &Recording, unit: &Unit, samples: &Samples) -> (Self, Vec<Interval>, Vec<Row>) {
        let intervals = waterfall::intervals(recording, unit, &samples.loading());
        let (rows, mut totals) = waterfall::rows(&intervals, unit, &recording.profile.stacks);
        let loading_ns =
            totals.pop_if(|it| it.kind == IntervalKind::Loading).map_or(0, |it| it.time_ns.min(unit.length()));
        (Self { listing: units::listing(recording, unit), loading_ns, totals }, intervals, rows)
    }

    pub fn own_time(&self) -> Nanos {
        self.listing.duration_ns - self.loading_ns
    }
}

/// The error says why there are none.
fn fixes(
    recording: &Recording,
    unit: &Unit,
    intervals: &[Interval],
    samples: &Samples,
) -> Result<Vec<Fix>, &'static str> {
    let process = waterfall::process(recording, unit)
        .ok_or("Fixes are replayed, from a recording that corkscrews watch or run has made.")?;
    if units::is_in_experiment(recording, unit) {
        return Err(
            "An experiment was pausing the program, so this is only part of it, and has no fixes. Use --replay-only or watch.",
        );
    }
    let actors: Vec<_> = waterfall::actors(recording, unit).iter().map(|it| it.0).collect();
    // No fix reaches what other requests did, or spares the loading of code.
    let is_own_work = |it: &Place| actors.contains(&it.actor) && !samples.is_loading(it.stack);
    let replay = SingleReplay::of(process, &is_own_work, unit.began..unit.ended, &recording.profile.stacks);
    Ok(Fixes::of_unit(
        recording,
        unit,
        intervals,
        &replay.map_err(|_| "It does not replay as it ran, so no fix gets a figure.")?,
    ))
}

fn doubts(recording: &Recording, unit: &Unit, rows: &[Row]) -> Vec<String> {
    let shares_thread = |it: &Unit| {
        it.thread == unit.thread
            && it.detail.actor != unit.detail.actor
            && it.began < unit.ended
            && unit.began < it.ended
    };
    let listed = rows.iter().filter(|it| matches!(it.kind, IntervalKind::Query | IntervalKind::SchemaQuery)).count();
    let doubts = [
        (
            listed < unit.queries as usize,
            "Its waterfall is not whole. A recording that stays on keeps only those of each period's slowest.",
        ),
        (
            recording.profile.units.iter().any(shares_thread),
            "Other fibers ran on its thread. The waterfall is its own, but its methods and counts include theirs.",
        ),
    ];
    doubts.into_iter().filter(|it| it.0).map(|it| it.1.into()).collect()
}

fn repeated(rows: &[Row]) -> Vec<Repeated> {
    let mut sums = BTreeMap::<_, (usize, Nanos)>::new();
    for row in rows
        .iter()
        .filter(|it| matches!(it.kind, IntervalKind::Query | IntervalKind::CachedQuery) && !is_transaction(&it.name))
    {
        let sum = sums.entry((row.name.clone(), row.file.clone(), row.line)).or_default();
        *sum = (sum.0 + 1, sum.1 + row.duration_ns);
    }
    let many = sums.into_iter().filter(|(_, (count, _))| *count >= MANY_QUERIES as usize);
    let mut repeated: Vec<_> =
        many.map(|((name, file, line), (count, time_ns))| Repeated { name, file, line, count, time_ns }).collect();
    repeated.sort_by_key(|it| Reverse(it.time_ns));
    repeated
}
