//! What one request, job or example costs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::Nanos;
use crate::model::schedule::Unit;
use crate::model::{Profile, State};

/// Times and counts are means over the units.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UnitRow {
    /// `requests`, `jobs` or `examples`.
    pub of: String,
    /// A route or a job's class. `None` for all of them.
    pub name: Option<String>,
    pub count: u64,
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
        count: 1,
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
        .map(|((of, name), rows)| {
            let mean =
                |figure: fn(&UnitRow) -> f64| rows.iter().map(|row| figure(row)).sum::<f64>() / rows.len() as f64;
            UnitRow {
                of: of.clone(),
                name: name.cloned(),
                count: rows.len() as u64,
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

/// Finds the unit that a thread was in. Of overlapping ones, it is the last to begin.
pub struct Index(Vec<(u32, Nanos, Nanos, usize)>);

impl Index {
    pub fn of(profile: &Profile) -> Self {
        let mut spans: Vec<_> =
            profile.units.iter().zip(0..).map(|(it, at)| (it.thread, it.began, it.ended, at)).collect();
        spans.sort_unstable();
        Self(spans)
    }

    pub fn unit_at(&self, thread: u32, at: Nanos) -> Option<usize> {
        let (own, _, ended, unit) = self.0[self.0.partition_point(|it| (it.0, it.1) <= (thread, at)).checked_sub(1)?];
        (own == thread && at <= ended).then_some(unit)
    }
}
