//! What one request, job or example costs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::Nanos;
use crate::model::tuning::MANY_FAILURES;
use crate::model::units::{Listing, Unit};
use crate::model::{Profile, State};
use crate::store::load::Recording;
use crate::words::count;

/// Times and counts are means over the units.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UnitRow {
    /// `requests`, `jobs` or `examples`.
    pub of: String,
    /// A route or a job's class. `None` for all of them.
    pub name: Option<String>,
    /// Those that failed are counted apart, and are in no mean.
    pub count: u64,
    pub failed: u64,
    pub time_ns: Nanos,
    /// Of that time, in the queue for the GVL.
    pub gvl_ns: Nanos,
    pub cpu_ns: Nanos,
    pub gc_ns: Nanos,
    pub queries: f64,
    pub objects: u64,
}

/// For each unit, its own row.
pub fn each(profile: &Profile) -> Vec<UnitRow> {
    let row = |it: &Unit| UnitRow {
        of: it.whole.clone(),
        name: Some(it.part.clone()).filter(|part| !part.is_empty()),
        count: (!it.detail.has_failed).into(),
        failed: it.detail.has_failed.into(),
        time_ns: it.ended - it.began,
        queries: it.queries.into(),
        objects: it.objects,
        ..UnitRow::default()
    };
    let (mut rows, index): (Vec<_>, _) = (profile.units.iter().map(row).collect(), Index::of(profile));
    for sample in &profile.samples {
        if let Some(row) = index.unit_at(sample.thread, sample.middle()).map(|unit| &mut rows[unit]) {
            row.cpu_ns += sample.cpu;
            row.gvl_ns += if sample.state == State::GvlWait { sample.weight } else { 0 };
            row.gc_ns += if sample.state == State::Collecting { sample.weight } else { 0 };
        }
    }
    rows
}

/// All of a kind first, and then each route by its total time.
pub fn means(profile: &Profile) -> Vec<UnitRow> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    let rows = each(profile);
    for row in &rows {
        groups.entry((&row.of, None)).or_default().push(row);
        row.name.iter().for_each(|name| groups.entry((&row.of, Some(name))).or_default().push(row));
    }
    let mut means: Vec<_> = (groups.into_iter())
        .map(|((of, name), mut rows)| {
            let failed = rows.extract_if(.., |row| row.failed > 0).count() as u64;
            let mean = |figure: fn(&UnitRow) -> f64| {
                rows.iter().map(|row| figure(row)).sum::<f64>() / rows.len().max(1) as f64
            };
            UnitRow {
                of: of.clone(),
                name: name.cloned(),
                count: rows.len() as u64,
                failed,
                time_ns: mean(|it| it.time_ns as f64) as Nanos,
                gvl_ns: mean(|it| it.gvl_ns as f64) as Nanos,
                cpu_ns: mean(|it| it.cpu_ns as f64) as Nanos,
                gc_ns: mean(|it| it.gc_ns as f64) as Nanos,
                queries: mean(|it| it.queries),
                objects: mean(|it| it.objects as f64) as u64,
            }
        })
        .collect();
    means.sort_by_key(|it| (it.of.clone(), it.name.is_some(), Reverse(it.time_ns.saturating_mul(it.count as Nanos))));
    means
}

pub fn listing(recording: &Recording, unit: &Unit) -> Listing {
    Listing { in_experiment: is_in_experiment(recording, unit), ..unit.listing() }
}

pub fn is_in_experiment(recording: &Recording, unit: &Unit) -> bool {
    let experiments = &recording.stack_times.experiments;
    experiments.get(experiments.partition_point(|it| it.end <= unit.began)).is_some_and(|it| it.start < unit.ended)
}

/// Of the kind of unit that failed most.
pub struct Failures {
    pub share: f64,
    pub text: String,
}

impl Failures {
    /// A suite makes requests and jobs fail on purpose.
    pub fn of(profile: &Profile) -> Option<Self> {
        if profile.units.iter().any(|it| it.whole == "examples") {
            return None;
        }
        let of_kind = |whole: &str| {
            let units = profile.units.iter().filter(|it| it.whole == whole);
            let (failed, all) = (units.clone().filter(|it| it.detail.has_failed).count(), units.count());
            let text = format!(
                "{} of {} {whole} failed. They are counted apart, and are no progress.",
                count(failed as u64),
                count(all as u64)
            );
            (failed > 0).then(|| Self { share: failed as f64 / all as f64, text })
        };
        ["requests", "jobs"].into_iter().filter_map(of_kind).max_by(|one, other| one.share.total_cmp(&other.share))
    }

    /// Then a report leads with them, and the recording says little of the program as it should run.
    pub fn are_many(&self) -> bool {
        self.share >= MANY_FAILURES
    }
}

/// Finds the unit that a thread was in. Of nested or overlapping ones, it is the last to begin.
pub struct Index {
    /// A thread, when its unit began and ended, and that unit's place.
    spans: Vec<(u32, Nanos, Nanos, usize)>,
    /// By a process and the number in it. Each run of a merged recording may have its own.
    threads: FxHashMap<(u32, u32), Vec<u32>>,
}

impl Index {
    const DEEPEST_NESTING: usize = 64;

    pub fn of(profile: &Profile) -> Self {
        Self::of_units(profile, |_| true)
    }

    pub fn of_kind(profile: &Profile, whole: &str) -> Self {
        Self::of_units(profile, |unit| unit.whole == whole)
    }

    fn of_units(profile: &Profile, is_wanted: impl Fn(&Unit) -> bool) -> Self {
        let units = profile.units.iter().zip(0..).filter(|(unit, _)| is_wanted(unit));
        let mut spans: Vec<_> =
            units.flat_map(|(unit, at)| unit.stints().map(move |it| (it.thread, it.began, it.ended, at))).collect();
        spans.sort_unstable();
        let mut threads = FxHashMap::<_, Vec<_>>::default();
        for (thread, place) in profile.threads.iter().zip(0..) {
            thread.number.into_iter().for_each(|number| threads.entry((thread.pid, number)).or_default().push(place));
        }
        Self { spans, threads }
    }

    pub fn unit_at(&self, thread: u32, at: Nanos) -> Option<usize> {
        let earlier = self.spans[..self.spans.partition_point(|it| (it.0, it.1) <= (thread, at))].iter().rev();
        earlier.take_while(|it| it.0 == thread).take(Self::DEEPEST_NESTING).find(|it| at <= it.2).map(|it| it.3)
    }

    /// For a thread as the schedule knows it.
    pub fn unit_of_actor(&self, pid: u32, actor: u32, at: Nanos) -> Option<usize> {
        self.threads.get(&(pid, actor))?.iter().find_map(|thread| self.unit_at(*thread, at))
    }
}
